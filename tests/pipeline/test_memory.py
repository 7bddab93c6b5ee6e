import shutil
from pathlib import Path

import pytest
from scripted import TASK, make_rows, named, run
from scripted_agent import AgentScript, judged

import featopt
from featopt import AutoQual, Memory, Pooled
from featopt.errors import InputError
from featopt.store.memory import FORMAT_VERSION

FIXTURES = Path(__file__).parents[1] / "fixtures"


@pytest.fixture
def memory(tmp_path):
    return Memory(tmp_path / "memory")


def learn(memory, task=TASK, **options):
    return run(AgentScript(), method=AutoQual(memory=memory), task=task, n_features=2, **options)


def test_a_task_is_listed_once_holds_no_row_and_can_be_forgotten(memory):
    assert memory.tasks().empty
    learn(memory)
    result = learn(memory)
    assert any("same task" in note for note in result.notes)
    (entry,) = memory.tasks().itertuples()
    assert (entry.score, entry.features) == (1, [each.name for each in result.features])
    (path,) = memory.folder.iterdir()
    assert "Message" not in path.read_text()

    (memory.folder / "mine.json").write_text("{}")
    assert memory.clear() == 1
    assert [path.name for path in memory.folder.iterdir()] == ["mine.json"]


@pytest.mark.parametrize(
    ("row", "quoted"),
    [
        ("Well, my name is Ada and I live at number nine.", "my name is Ada and I live"),
        ("Ring Ada tonight!", "ring Ada tonight"),
        ("我的名字是阿达我住在九号", "名字是阿达我住在"),
    ],
)
def test_a_definition_that_quotes_a_text_is_not_remembered(memory, row, quoted):
    texts, labels = make_rows()
    own = featopt.Feature(name="own", description=f"It says {quoted}.")
    result = learn(memory, rows=([row, *texts[1:]], labels), features=[own])
    assert "own quotes a text, so it is not remembered." in result.notes
    assert quoted not in next(memory.folder.iterdir()).read_text()


def test_the_most_similar_task_seeds_autoqual(memory):
    for task in ("Is this poem sad?", "Is this ticket urgent for support?", "Will it rain?"):
        learn(memory, task)
    method = AutoQual(memory=str(memory.folder), personas=0, contrasts=False, reflections=0)
    result = run(AgentScript(), method=method, task="Does this support ticket need haste?")
    assert "Seeded from the memory of: Is this ticket urgent for support?" in result.notes
    assert {each.description for each in result.features} == {judged("refund"), judged("broken")}


def test_remembered_features_join_the_pool(memory):
    earlier = run(method=Pooled(memory=memory, text_statistics=0))
    useless = AgentScript(namer=lambda _: named("The text mentions a dog."))
    later = run(useless, method=Pooled(memory=memory, text_statistics=0), task="Hurry?")
    assert set(later.features) == set(earlier.features)


@pytest.mark.parametrize(
    ("content", "message"), [("{", "is damaged"), ('{"format_version": 99}', "Upgrade featopt")]
)
def test_a_bad_entry_is_named_before_any_request(memory, content, message):
    memory.folder.mkdir()
    (memory.folder / "task-0123456789abcdef.json").write_text(content)
    script = AgentScript()
    with pytest.raises(InputError, match=rf"task-0123456789abcdef\.json.*{message}"):
        run(script, method=Pooled(memory=memory))
    assert not script.requests
    (own := memory.folder / "task-list.json").write_text("[]")
    assert (memory.clear(), own.exists()) == (1, True)


def test_a_memory_that_cannot_be_written_does_not_lose_the_result(memory, monkeypatch):
    def full(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("pathlib.Path.write_bytes", full)
    assert "No space left" in learn(memory).notes[-1]


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_every_format_of_memory_still_opens(version, memory):
    shutil.copytree(FIXTURES / f"memory-v{version}", memory.folder)
    method = AutoQual(memory=memory, personas=0, contrasts=False, reflections=0)
    assert run(AgentScript(), method=method).holdout.score == 1
