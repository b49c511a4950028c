#!/usr/bin/env bash
# Starts each batch system in turn, runs its tests, and stops it. Then runs the other tests that need root.
# Arguments name the parts to run: slurm, htcondor, gridengine, pbs, lsf, root.
set -uo pipefail
cd "$(dirname "$0")/../.."
SELF=test/batch/run.sh
TAP=(node_modules/.bin/tap --exclude='**/node_modules/**' --jobs=1 --timeout=600)
shopt -s nullglob

on_system() (
  export TSWORKER_SYSTEM=$1
  rig=$PWD/test/rigs/$1.sh
  copy=
  trap '"$rig" down; [[ -z $copy ]] || rm -rf "$copy"' EXIT
  # One at a time, since each may install packages.
  flock --close "${TMPDIR:-/tmp}/tsw-batch.lock" "$rig" up || exit
  eval "$("$rig" env)"
  if [[ $1 == htcondor ]]; then
    # HTCondor runs no job as root, and its user may not be able to read this checkout.
    copy=$(mktemp -d) && cp -a .taprc dist examples node_modules package.json packages test tsconfig.json "$copy" &&
      chown -R "$TSW_CONDOR_USER:" "$copy" && cd "$copy" || exit
    TAP=(as-condor-user env HOME="$copy" "${TAP[@]}")
  fi
  files=(test/batch/systems/every.test.ts test/batch/systems/"$1"*.test.ts)
  [[ $1 != slurm && $1 != htcondor ]] || files+=(test/batch/systems/adapt.test.ts)
  "${TAP[@]}" "${files[@]}"
)

status=0
if (($# == 0)); then
  # These tests mostly wait, and HTCondor's have a copy of the checkout to themselves.
  log=$(mktemp)
  "$SELF" htcondor >"$log" &
  "$SELF" slurm gridengine pbs lsf root || status=1
  wait $! || status=1
  cat "$log" && rm "$log"
fi
for part; do
  if [[ $part == root ]]; then "${TAP[@]}" test/batch/*.test.ts; else on_system "$part"; fi || status=1
done
exit "$status"
