"""What the process that `forked` copies has done already, so that no command has to."""

import gc
from importlib import import_module

from agentlens.gateway.prices import load_price_list
from agentlens.suite.parsing import formats
from agentlens.suite.parsing.convert import fields_of

OWN = """
    cli commands.check commands.compare commands.merge commands.reports commands.suites report.html report.json_file
    report.markdown report.terminal gateway.server gateway.client gateway.upstream runner.agents.python
    runner.agents.prompt runner.agents.service runner.agents.command store.database store.store
"""
LIBRARIES = "sqlalchemy.dialects.sqlite sqlite3 numpy.random numpy.ma git dotenv pytest"

for name in (*(f"agentlens.{name}" for name in OWN.split()), *LIBRARIES.split()):
    import_module(name)
load_price_list()
for struct in vars(formats).values():
    if hasattr(struct, "__struct_fields__") and struct.__module__ == formats.__name__:
        fields_of(struct)
gc.freeze()
