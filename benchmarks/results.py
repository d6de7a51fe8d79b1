"""Measurements kept as they come, a line each, so that a long benchmark resumes."""

import json
import sys
import time


class Results:
    def __init__(self, path):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
        self.path = path
        lines = [line for line in path.read_text().splitlines() if line.endswith("}")]
        self.values = {_name(entry["key"]): entry["value"] for entry in map(json.loads, lines)}

    def get(self, key, measure):
        if (name := _name(key)) not in self.values:
            started = time.process_time()
            self.values[name] = measure()
            seconds = round(time.process_time() - started, 1)
            line = json.dumps({"key": key, "value": self.values[name], "cpu_seconds": seconds})
            with self.path.open("a") as stream:
                print(line, file=stream)
            print(line, file=sys.stderr)
        return self.values[name]


def _name(key):
    return json.dumps(key, sort_keys=True)
