"""Time every row beside whichever peers are installed, and publish the table and the plot.

    python benchmarks/run.py [--python OTHER_PYTHON ...] [--rows NAME ...] [--programs NAME ...]

A peer is looked for in this Python and in each one given, with `mpiexec` beside it. Figures that
are not measured again stay as they are in results.json.
"""

import argparse
import compileall
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import ours
from publish import OURS, publish
from rows import MODULES, ROWS

HERE = Path(__file__).resolve().parent
RESULTS = HERE / "results.json"
REPEAT_SECONDS = 12
TIME_LIMIT = 300


def find_peers(pythons):
    def has(python, module):
        probe = f"import importlib.util as u; raise SystemExit(not u.find_spec({module!r}))"
        return subprocess.run([python, "-c", probe]).returncode == 0

    found = {peer: [p for p in pythons if has(p, module)] for peer, module in MODULES.items()}
    return {peer: own[0] for peer, own in found.items() if own}


def run_once(python, command, folder):
    words, environment = command.split(), dict(os.environ)
    environment["PATH"] = f"{Path(python).parent}{os.pathsep}{environment['PATH']}"
    launcher = []
    if words[0].isdigit():
        launcher, environment["OMP_NUM_THREADS"] = ["mpiexec", "-n", words.pop(0)], "1"
    start = time.perf_counter()
    done = subprocess.run(
        [*launcher, python, *words],
        cwd=folder,
        env=environment,
        capture_output=True,
        text=True,
        timeout=TIME_LIMIT,
        check=True,
    )
    line = [line for line in done.stdout.splitlines() if line.startswith("{")][-1]
    return json.loads(line), time.perf_counter() - start


def measure(row, python, command, folder):
    """The best of as many runs as fit in `REPEAT_SECONDS`, or None if the program fails."""
    runs, spent = [], 0.0
    while spent < REPEAT_SECONDS:
        try:
            output, elapsed = run_once(python, command, folder)
        except subprocess.SubprocessError as error:
            print(f"  {command}: failed ({type(error).__name__})", flush=True)
            return None
        spent += elapsed
        runs.append(
            {
                "seconds": elapsed if row.whole_process else output["seconds"],
                "answer": output[row.answer]
                if row.answer in output
                else output["report"]["centre"],
                "bytes": output.get("bytes") or 2**20 * output.get("megabytes", 0),
                "command": command,
            }
        )
    best = min(runs, key=lambda run: run["seconds"])
    print(f"  {command}: {best['seconds']:.3g} s, answer {best['answer']:.9g}", flush=True)
    return best


def agrees(row, run, reference):
    if row.at_most is not None:
        return run["answer"] <= row.at_most
    return abs(run["answer"] - reference["answer"]) <= row.agree * abs(reference["answer"])


def cold_seconds(name):
    """The time of the whole command, from a problem file, with no files written."""
    with tempfile.TemporaryDirectory() as folder:
        ours.write(ours.PROBLEMS[name](), Path(folder, "problem.toml"))
        command = "-m fem_relu solve problem.toml --no-files --json"
        return min(run_once(sys.executable, command, folder)[1] for _ in range(2))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--python", nargs="*", default=[])
    parser.add_argument("--rows", nargs="*", default=[row.name for row in ROWS])
    parser.add_argument("--programs", nargs="*", default=[OURS, *MODULES])
    options = parser.parse_args()
    # Installing does this for the peers, but not for an editable package.
    compileall.compile_dir(HERE.parent / "fem_relu", quiet=1)
    peers = find_peers([*options.python, sys.executable])
    results = json.loads(RESULTS.read_text()) if RESULTS.exists() else {}
    for row in (row for row in ROWS if row.name in options.rows):
        print(row.title, flush=True)
        own = results.setdefault(row.name, {})
        if OURS in options.programs:
            own[OURS] = measure(row, sys.executable, row.ours, HERE) or sys.exit(1)
            if row.name in ours.PROBLEMS:
                own[OURS]["cold"] = cold_seconds(row.name)
        for peer in sorted(row.peers.keys() & peers.keys() & set(options.programs)):
            runs = [
                measure(row, peers[peer], command, HERE / "peers") for command in row.peers[peer]
            ]
            if good := [run for run in runs if run and agrees(row, run, own[OURS])]:
                own[peer] = min(good, key=lambda run: run["seconds"])
            else:
                print(f"  {peer} gave no answer that agrees", flush=True)
                own.pop(peer, None)
        if not all(agrees(row, run, own[OURS]) for run in own.values()):
            sys.exit(f"{row.title}: the answers do not agree")
        RESULTS.write_text(json.dumps(results, indent=1, sort_keys=True) + "\n")
    publish(results)


if __name__ == "__main__":
    main()
