"""Write a buoy's node.yaml for add-node.sh, from the commented example that lies beside that script.

python node_config.py NAME LAT,LON BROKER_URL FOLDER
"""

import json
import re
import sys
from pathlib import Path

from edge_uatr.common.errors import UatrError
from edge_uatr.node import config_file

EXAMPLE = Path(__file__).parents[1] / "node.yaml"


def config_text(name: str, position: str, url: str) -> str:
    if not (degrees := re.fullmatch(r" *([-+]?\d+(?:\.\d+)?) *, *([-+]?\d+(?:\.\d+)?) *", position)):
        raise UatrError("give the latitude and then the longitude in degrees, like 49.04,-123.43")
    text = EXAMPLE.read_text()
    for example, own in {
        "mqtts://broker.example.org:8883": json.dumps(url),
        "# ca_file:": "ca_file:",
        "# position:": "position:",
        "#   latitude: 49.04": f"  latitude: {degrees[1]}",
        "#   longitude: -123.43": f"  longitude: {degrees[2]}",
        "# commands: true": "commands: true",
        "buoy-01": json.dumps(name, ensure_ascii=False),
    }.items():
        text = text.replace(example, own)
    return text


if __name__ == "__main__":
    path = Path(sys.argv[4], "node.yaml")
    try:
        path.write_text(config_text(*sys.argv[1:4]), "utf-8")
        config_file.load(path)
    except UatrError as error:
        sys.exit(f"error: {str(error).removeprefix(f'{path}: ')}")
