# SPDX-License-Identifier: BSD-3-Clause
# shellcheck shell=bash
# Usage: run-test fuzz.sh tests/fuzz/NAME SECONDS SEED
# Runs one libFuzzer target. Its first inputs are those in tests/fuzz/corpus/NAME and those that
# the script tests/fuzz/NAME.seed writes into the directory that it is given. An input that fails
# is saved beside the target, as NAME-crash-HASH or the like.
source "$REDOUBT_SOURCE/tests/lib/tap.sh"

target=$REDOUBT_BUILD/$1
seeder=$REDOUBT_SOURCE/$1.seed
corpus=$REDOUBT_SOURCE/tests/fuzz/corpus/${1##*/}

mkdir inputs
[[ ! -d $corpus ]] || must cp -R "$corpus/." inputs
[[ ! -f $seeder ]] || must "$seeder" "$SCRATCH/inputs"

ok "$1 survives $2 s of fuzzing" "$target" -max_total_time="$2" -seed="$3" -timeout=120 \
    -verbosity=0 -print_final_stats=1 -artifact_prefix="$target-" inputs
note "$(grep stat::number_of_executed_units <<<"$OUTPUT")"
done_testing
