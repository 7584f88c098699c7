#!/bin/bash
# The model test at length: a million operations for each layout, on a new seed.
set -euo pipefail
cd "$(dirname "$0")/../.."

export MODEL_OPERATIONS=${MODEL_OPERATIONS:-1000000} MODEL_SEED=${MODEL_SEED:-$RANDOM}
echo "MODEL_SEED=$MODEL_SEED MODEL_OPERATIONS=$MODEL_OPERATIONS"
exec build/plain/tests/kernel/model_test
