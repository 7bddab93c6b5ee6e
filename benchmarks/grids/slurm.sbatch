#!/usr/bin/env bash
# One job for each model of cosma.toml, all writing to one folder. From the clone's root,
# with NVIDIA's driver 580 or later on the nodes:
#   python3 -m venv .venv-gpu && .venv-gpu/bin/pip install ".[local,vllm,hub]"
#   sbatch benchmarks/grids/slurm.sbatch
# Submit it again to resume. The folder's file system must support locks.
#SBATCH --job-name=featopt-bench
#SBATCH --array=0-3
#SBATCH --gres=gpu:a100:2
#SBATCH --cpus-per-task=16
#SBATCH --mem=128G
#SBATCH --time=48:00:00
#SBATCH --requeue
set -euo pipefail

.venv-gpu/bin/featopt doctor
models=(qwen3-4b qwen3-14b llama-8b gemma3-27b)
# "-" stands for the cells that need no model. Whichever job comes first runs them.
.venv-gpu/bin/featopt bench benchmarks/grids/cosma.toml --out results/cosma \
  --only "${models[$SLURM_ARRAY_TASK_ID]}" --only=-
