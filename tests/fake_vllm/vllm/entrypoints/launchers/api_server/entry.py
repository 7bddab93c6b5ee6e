"""The same stand-in, at vLLM's other entry point."""

import runpy

runpy.run_module("vllm.entrypoints.cli.main")
