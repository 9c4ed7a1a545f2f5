import json
from pathlib import Path

Path("out").mkdir()
Path("out/refund.json").write_text(json.dumps({"queue": "billing"}))
