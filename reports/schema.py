"""Print the report's JSON Schema: `python -m reports.schema > reports/schema.json`."""

import sys

from reports.document import json_schema, to_json

if __name__ == "__main__":
    sys.stdout.buffer.write(to_json(json_schema()))
