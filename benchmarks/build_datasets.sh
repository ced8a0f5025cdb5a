#!/usr/bin/env bash
# Rebuilds the built-in scripted datasets: all of them, or those named as arguments.
# Needs the `embed` extra, and `langcomm` on the path.
set -euo pipefail

output_directory="$(dirname "$0")/../dataset_builder/langcomm_data/builtin"
declare -A dataset_specs=(
  [pp_v0]='predator_prey 400 {"vision": 0}'
  [pp_v1]='predator_prey 500 {"vision": 1}'
  [pp_10x10]='predator_prey 300 {"size": 10, "vision": 1, "max_steps": 40}'
  [usar]='usar 300 {"rules": "reference"}'
  [usar_scout]='usar 300 {"rules": "scout"}'
  [coin_game]='coin_game 5 {}'
  [signal]='signal 200 {}'
)
(($#)) || set -- "${!dataset_specs[@]}"

for name in "$@"; do
  read -r env episodes config <<<"${dataset_specs[$name]:?is not one of: ${!dataset_specs[*]}}"
  langcomm dataset collect --player scripted --env "$env" --env-config "$config" \
    --episodes "$episodes" --out "$output_directory/$name.parquet" --force
done
