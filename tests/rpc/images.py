"""Python environments that hold only the libraries of one image."""

import venv
from importlib.metadata import distributions

from packaging.utils import canonicalize_name

from tests.conftest import REPOSITORY


def aislemap_in(image, folder):
    """The command line that starts `aislemap` there. The libraries are links to this environment's."""
    pins = (REPOSITORY / "images" / f"{image}.txt").read_text().split()
    wanted = {"aislemap", *(pin.partition("==")[0] for pin in pins)}
    venv.create(folder, symlinks=True)
    [packages] = folder.glob("lib/*/site-packages")
    installed = (one for one in distributions() if canonicalize_name(one.name) in wanted)
    entries = {file.parts[0]: one.locate_file(file.parts[0]) for one in installed for file in one.files}
    for name, entry in entries.items():
        if name not in ("..", "__pycache__") and entry.suffix != ".pth":
            (packages / name).symlink_to(entry)
    (packages / "aislemap.pth").write_text(f"{REPOSITORY}\n{REPOSITORY / 'services'}\n")
    return [folder / "bin" / "python", "-P", "-c", "from aislemap_app.frontends.cli.main import main; main()"]
