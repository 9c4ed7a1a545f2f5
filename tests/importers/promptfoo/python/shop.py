def prompt(context):
    return f"Greet {context['vars']['name']}"


async def call_api(prompt, options, context):
    if context["vars"]["name"] == "nobody":
        return {"error": "no such customer"}
    output = {"text": f"{options['config']['greeting']}, {prompt}", "length": len(prompt)}
    return {"output": output, "cost": 0.002, "tokenUsage": {"total": 7}, "metadata": {"desk": 3}}


def get_assert(output, context):
    return {"pass": output["length"] <= context["config"]["most"], "score": 0.8, "reason": "by length"}


def get_transform(output, context):
    return output["text"]


def get_var(name, prompt, variables):
    return {"output": name.upper()}


def generate_tests():
    check = {"type": "contains", "value": "Cy"}
    return [{"description": "generated", "vars": {"name": name}, "assert": [check]} for name in ("Cy", "Di")]
