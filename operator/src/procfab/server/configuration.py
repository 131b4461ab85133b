"""The settings file that the chart mounts in the operator's pod."""

import sys
from pathlib import Path

from pydantic import ValidationError

from procfab.model.fields import explain
from procfab.model.settings import Settings

PATH = Path("/etc/procfab/config.json")


def read(path: Path) -> Settings:
    """Exits if it cannot."""
    try:
        return Settings.model_validate_json(path.read_bytes())
    except OSError as error:
        sys.exit(f"cannot read the configuration: {error}")
    except ValidationError as error:
        sys.exit(f"{path}: {explain(error, '')}")
