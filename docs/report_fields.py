"""Writes report-fields.md from the result types: `python docs/report_fields.py`."""

from pathlib import Path

from tabaudit.results.envelope import Envelope
from tabaudit.results.files import RESULTS

PAGE = Path(__file__).with_name("report-fields.md")
HEAD = """# The fields of report.json

```python
report = tabaudit.Report.load("audit")
report.result.strongest["attention"].auc  # typed
report.to_dict()["strongest"]["attention"]["auc"]  # the same, as in the file
```

Rates are fractions, and an interval is a pair of its lower and upper end. A field marked *optional*
may be absent, as it is in reports of earlier releases. This page is generated from the types in
`tabaudit.results`, where `files.RESULTS.json_schema()` gives the JSON Schema.
"""
PLAIN = {"integer": "whole number", "string": "text", "boolean": "true or false"}
COMMON = "Envelope"


def kind_of(field):
    if "$ref" in field:
        name = field["$ref"].rpartition("/")[2]
        return "any value" if name == "JsonValue" else f"[{name}](#{name.lower()})"
    if "anyOf" in field:
        return " or ".join(dict.fromkeys(map(kind_of, field["anyOf"])))
    if "enum" in field or "const" in field:
        return ", ".join(f"`{value}`" for value in field.get("enum") or [field["const"]])
    if "prefixItems" in field:
        return "pair"
    if field.get("type") == "array":
        return f"list of {kind_of(field['items'])}"
    if field.get("type") == "object":
        return f"{kind_of(field['additionalProperties'])}, by name"
    return PLAIN.get(field["type"], field["type"])


def section(name, schema, skipped=()):
    lines = [f"\n## {name}\n", one_line(schema.get("description", "")), ""]
    lines += ["| Field | Type | Meaning |", "|---|---|---|"]
    for key, field in schema["properties"].items():
        if key not in skipped:
            optional = "" if key in schema.get("required", ()) else ", *optional*"
            meaning = one_line(field.get("description", ""))
            lines.append(f"| `{key}` | {kind_of(field)}{optional} | {meaning} |")
    return "\n".join(lines) + "\n"


def one_line(text):
    return " ".join(text.split())


def page():
    schema = RESULTS.json_schema(mode="serialization")
    types = {name: own for name, own in schema["$defs"].items() if "properties" in own}
    reports = [choice["$ref"].rpartition("/")[2] for choice in schema["oneOf"]]
    common = Envelope.model_json_schema(mode="serialization")
    shared = set(common["properties"]) - {"kind"}
    parts = [section(COMMON, common)]
    parts += [section(name, types[name], shared) for name in reports]
    parts += [section(name, own) for name, own in types.items() if name not in reports]
    return HEAD + "".join(parts)


if __name__ == "__main__":
    PAGE.write_text(page())
