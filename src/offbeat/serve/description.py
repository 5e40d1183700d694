"""The OpenAPI description of /detect, from a model's columns."""

from typing import Any

from offbeat.encoders.columns import CategoryColumn
from offbeat.encoders.schema import Schema
from offbeat.encoders.series import SeriesSchema
from offbeat.model import Model

_TYPES: dict[str, tuple[str, Any]] = {
    "number": ("number", 0),
    "boolean": ("boolean", True),
    "timestamp": ("string", "2024-01-31T18:30:00"),
    "time": ("string", "18:30:00"),
}


def record_schema(model: Model) -> dict[str, Any]:
    """The JSON schema of a record, with an example of each field."""
    schema, fields = model.schema, {}
    for name in schema.names:
        column = next((column for column in schema.columns if column.name == name), None)
        kind = column.type if column else ""
        if isinstance(schema, SeriesSchema) and name == schema.clock.column:
            kind = {"dates": "timestamp", "times": "time"}.get(schema.clock.form, "number")
        json_type, example = _TYPES.get(kind, ("string", ""))
        examples = column.labels[:5] if isinstance(column, CategoryColumn) and not column.boolean else []
        fields[name] = {
            "type": [json_type, "null"],
            "examples": examples or [example],
            "description": column.describe() if column else "",
        }
    table = schema.table if isinstance(schema, SeriesSchema) else schema
    optional = set(table.optional) if isinstance(table, Schema) else set()
    required = [name for name in schema.names if name not in optional]
    return {"type": "object", "properties": fields, "required": required}


def operation(model: Model, most_bytes: int) -> dict[str, Any]:
    """What /detect takes and gives."""
    content: dict[str, Any] = {"image/*": {"schema": {"type": "string", "format": "binary"}}}
    if model.schema.names:
        records = {"schema": {"type": "array", "items": record_schema(model)}}
        content = {"application/json": records, "text/csv": {"schema": {"type": "string"}}}
    kinds = {"anomaly_score": "number", "p_value": "number", "is_anomaly": "boolean", "reason": "string"}
    result: dict[str, Any] = {name: {"type": kind} for name, kind in kinds.items()}
    result |= {"predicted_class": {"enum": model.classes}, "confidence": {"type": "number"}} if model.classes else {}
    results = {"type": "array", "items": {"type": "object", "properties": result}}
    return {
        "requestBody": {"required": True, "content": content},
        "responses": {
            "200": {
                "description": "A result for each item, in order.",
                "content": {"application/json": {"schema": results}},
            },
            "408": {"description": "The body stopped arriving, or came too slowly."},
            "413": {"description": f"The body has more than {most_bytes:,} bytes."},
            "415": {"description": "The Content-Type is none of those above."},
            "422": {"description": "The body cannot be scored; `detail` names the field or line."},
            "503": {"description": "Too many large requests are waiting."},
        },
    }
