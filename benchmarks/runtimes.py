"""The default reader's first model on each CPU runtime: python benchmarks/runtimes.py DATA [ROWS]

Needs onnx, onnxruntime, onnxscript, openvino and nncf, which featopt does not. The statements and
people's labels are those of `restaurants`; F1 is at even odds, and the error is in log-odds from
the first row's.
"""

import json
import os
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import torch
import transformers
from sklearn.metrics import f1_score

from featopt.engines.embedded.batches import Batches
from featopt.engines.embedded.checkpoint import Checkpoint
from featopt.engines.embedded.deberta import leaner
from featopt.readers.choose import DEFAULT_ENTAILMENT_MODEL

CLASSIFIER = transformers.AutoModelForSequenceClassification
INPUTS = ("input_ids", "attention_mask")


def in_torch(dtype, rebuild=lambda model: model):
    model = Checkpoint(DEFAULT_ENTAILMENT_MODEL, dtype).load(CLASSIFIER, rebuild)
    return lambda batch: model(**batch).logits


def exported(folder):
    checkpoint, path = Checkpoint(DEFAULT_ENTAILMENT_MODEL, "float32"), f"{folder}/model.onnx"
    example = checkpoint.tokenizer(["It rains all day.", "No."], padding=True, return_tensors="pt")
    torch.onnx.export(
        checkpoint.load(CLASSIFIER),
        tuple(example[name] for name in INPUTS),
        path,
        input_names=list(INPUTS),
        dynamic_axes={name: {0: "rows", 1: "tokens"} for name in INPUTS},
        dynamo=False,
    )
    return path


def in_onnx_runtime(path, in_blocks):
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime
    from onnxruntime.quantization import quantize_dynamic
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

    if in_blocks:
        quantizer = MatMulNBitsQuantizer(path, bits=8, is_symmetric=True, accuracy_level=4)
        quantizer.process()
        quantizer.model.save_model_to_file(f"{path}.int8")
    else:
        quantize_dynamic(path, f"{path}.int8", ["MatMul"], per_channel=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    session = onnxruntime.InferenceSession(f"{path}.int8", options)
    return lambda batch: torch.from_numpy(session.run(None, as_arrays(batch))[0])


def in_openvino(path, is_int8):
    sys.modules["openvino_telemetry"] = None  # both then do without it
    import nncf
    import openvino

    model, options = openvino.Core().read_model(path), {}
    if is_int8:  # it quantises activations as it goes only from float32
        model = nncf.compress_weights(model)
        options = {"INFERENCE_PRECISION_HINT": "f32", "DYNAMIC_QUANTIZATION_GROUP_SIZE": 64}
    compiled = openvino.compile_model(model, "CPU", options)
    return lambda batch: torch.from_numpy(compiled(as_arrays(batch))[0])


def as_arrays(batch):
    return {name: batch[name].numpy() for name in INPUTS}


def main(data, n_rows=100):
    folder = Path(data) / "restaurants"
    attributes = json.loads((folder / "causes.json").read_bytes())["attributes"]
    rows = pd.read_csv(folder / "train.csv")[: int(n_rows)]
    pairs = [(text, each["statement"]) for text in rows.text for each in attributes.values()]
    tokenizer = Checkpoint(DEFAULT_ENTAILMENT_MODEL).tokenizer
    encoded = tokenizer(*map(list, zip(*pairs, strict=True)), return_token_type_ids=False)
    found, first = {}, None
    with tempfile.TemporaryDirectory() as scratch:
        path = exported(scratch)
        ways = {
            "transformers, bfloat16": lambda: in_torch("bfloat16"),
            "ONNX Runtime, int8": lambda: in_onnx_runtime(path, in_blocks=False),
            "ONNX Runtime, int8 in blocks": lambda: in_onnx_runtime(path, in_blocks=True),
            "OpenVINO, bfloat16": lambda: in_openvino(path, is_int8=False),
            "OpenVINO, int8": lambda: in_openvino(path, is_int8=True),
            "featopt, bfloat16": lambda: in_torch("bfloat16", leaner),
            "featopt, int8": lambda: in_torch("int8", leaner),
            "featopt, int8-bfloat16": lambda: in_torch("int8-bfloat16", leaner),
        }
        for name, load in ways.items():
            model, batches = load(), Batches("cpu", tokenizer.pad_token_id)
            with torch.inference_mode():
                batches.run({key: part[:8] for key, part in encoded.items()}, model)
                started = time.perf_counter()
                logits = batches.run(encoded, model).float().numpy()
            rate = len(pairs) / (time.perf_counter() - started)
            odds = pd.DataFrame(
                (logits[:, 0] - logits[:, 1]).reshape(len(rows), -1), None, [*attributes]
            )
            first = odds if first is None else first
            scores = [f1_score(rows[x].dropna(), odds[x][rows[x].notna()] > 0) for x in attributes]
            error = (odds - first).abs().mean(axis=None)
            found[name] = {"Reads a second": rate, "F1": np.mean(scores), "Error": error}
            print(name, found[name], file=sys.stderr)
    table = pd.DataFrame(found).T
    table.insert(0, "Speed", table["Reads a second"] / table["Reads a second"].iloc[0])
    print(table.round(3).to_string())


if __name__ == "__main__":
    main(*sys.argv[1:])
