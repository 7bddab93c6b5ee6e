"""The built wheel, used from outside the checkout and without the `local` extra."""

import re
import shutil
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PROGRAM = """
import sys
sys.modules.update(dict.fromkeys(["transformers", "llguidance"]))
sys.path[:0] = sys.argv[1:3]
import featopt, scripted
assert featopt.__file__.startswith(sys.argv[1])
result = scripted.run(lm=sys.argv[3], embedder="sentence-transformers/all-MiniLM-L6-v2")
print(result.holdout.score, "embeddings" in result.holdout.baselines, "torch" in sys.modules)
try:
    scripted.run(lm=None)
except featopt.FeatoptError as error:
    print(error)
"""


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    left_out = shutil.ignore_patterns(".*", "build", "*.egg-info", "__pycache__")
    shutil.copytree(ROOT, folder / "source", ignore=left_out)
    build = [sys.executable, "-m", "build", "--wheel", "--outdir", folder, folder / "source"]
    subprocess.run(build, check=True, capture_output=True)
    zipfile.ZipFile(next(folder.glob("*.whl"))).extractall(folder / "site")
    return folder / "site"


def test_the_wheel_has_every_module_and_prompt_under_one_package(unpacked):
    def files(folder, pattern):
        return {path.relative_to(folder) for path in folder.rglob(pattern)}

    assert [path.name for path in unpacked.iterdir() if "dist-info" not in path.name] == ["featopt"]
    for pattern in ("*.py", "*.html", "*.css"):
        assert files(ROOT / "featopt", pattern) <= files(unpacked / "featopt", pattern)
    for pattern in ("*.txt", "*.json"):
        assert files(ROOT / "signatures", pattern) == files(
            unpacked / "featopt/signatures", pattern
        )


def test_without_the_local_extra_a_server_works_and_the_rest_says_what_to_install(unpacked, server):
    command = [sys.executable, "-c", PROGRAM, unpacked, ROOT / "tests", server.url]
    with_server, without = subprocess.check_output(command, cwd=unpacked, text=True).splitlines()
    assert with_server == "1.0 True False"
    assert "`local` extra" in without


def test_python_started_in_a_clone_finds_the_prompts():
    program = "import featopt.modules as m; print(m.FeatureProposer().predictors()[0].signature)"
    printed = subprocess.check_output([sys.executable, "-c", program], cwd=ROOT, text=True)
    first_words = (ROOT / "signatures/propose_features.txt").read_text().split()[:5]
    assert " ".join(first_words) in printed


def documented_extras():
    pages = [
        ROOT / "README.md",
        *ROOT.glob("docs/**/*.md"),
        *ROOT.glob("benchmarks/grids/*.sbatch"),
    ]
    named = re.findall(r'pip install "\.\[(.+?)\]"', "\n".join(x.read_text() for x in pages))
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"][
        "optional-dependencies"
    ]
    # If they resolve all together, so does any choice of them.
    return sorted({*named, ",".join(sorted(extras.keys() - {"dev"}))})


@pytest.mark.parametrize("extras", documented_extras())
def test_every_documented_install_resolves_on_a_gpu_machine(extras):
    command = [sys.executable, "-m", "uv", "pip", "compile", "pyproject.toml", "--system-certs"]
    command += ["--python-platform", "x86_64-manylinux_2_35", "--python-version", "3.11"]
    command += [f"--extra={each}" for each in extras.split(",")]
    resolved = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert resolved.returncode == 0, resolved.stderr
    assert ("\nvllm==" in resolved.stdout) == ("vllm" in extras)
