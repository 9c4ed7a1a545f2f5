import json


def quiet(output, context):
    return output.lower()


def call_api(prompt, options, context):
    is_dark = "STORMY" in prompt
    return {"output": json.dumps({"reason": "read", "pass": is_dark, "score": float(is_dark)})}
