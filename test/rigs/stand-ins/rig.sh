# Sourced by pbs.sh and lsf.sh, which set NAME and COMMANDS and define print_env, configure and probe.
. "$(dirname "$0")/common.sh"
PROGRAM=$(realpath "$(dirname "$0")/stand-ins/$NAME.mjs")

up() {
  if gone "$STATE/daemon.pid" node; then
    local node command
    node=$(node -p process.execPath)
    rm -rf "$STATE"; mkdir -p "$STATE"/{clients,spool}
    configure
    # A test runner's NODE_OPTIONS is for the job, and would slow every command down.
    for command in "${COMMANDS[@]}"; do
      printf '#!/bin/sh\nSUBMITTER_NODE_OPTIONS=$NODE_OPTIONS NODE_OPTIONS= exec %q %q %q %q "$@"\n' \
        "$node" "$PROGRAM" "$STATE" "$command" >"$STATE/clients/$command"
    done
    chmod +x "$STATE"/clients/*
    env -i setsid "$node" "$PROGRAM" "$STATE" serve </dev/null >"$STATE/daemon.log" 2>&1 &
    echo $! >"$STATE/daemon.pid"
  fi
  wait_for 20 test -S "$STATE/socket" || die "the daemon did not start; see $STATE/daemon.log"
  rm -f "$STATE/probe"
  echo "touch $STATE/probe" | probe >/dev/null
  wait_for 20 test -e "$STATE/probe" || die "the probe job did not run; see $STATE/daemon.log"
}

# The daemon kills its jobs as it exits.
down() { stop "$STATE/daemon.pid" node; }
