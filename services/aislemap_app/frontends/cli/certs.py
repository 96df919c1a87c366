"""`aislemap certs`."""

import re
from pathlib import Path

import click

from aislemap.errors import BadInputError
from aislemap.privacy.pseudonyms import KEY_BYTES, KEY_NAME, key_file, load_pseudonyms
from aislemap.settings import Settings
from aislemap_app.frontends.certificates import Authority, identity_files, secret, write_private
from aislemap_app.frontends.cli.output import print_table, say
from aislemap_app.frontends.cli.serve import SERVICES

ROLES = ("reader", "writer", "admin")
# Each has the role that it needs when it calls other services.
SERVERS = {name: "writer" for name in (*SERVICES, "all", "console", "collector") if name != "sites"}
SERVERS["profile"] = "admin"
CALLERS = {"driver": "writer"} | {role: role for role in ROLES}
_NAME = re.compile(r"[a-z0-9]([a-z0-9-]{0,48}[a-z0-9])?")


@click.command("certs")
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path))
@click.option("--namespace", default="aislemap", show_default=True, help="The Kubernetes namespace.")
@click.option("--host", "hosts", multiple=True, help="A further name or address by which callers reach the servers.")
@click.option("--caller", "callers", multiple=True, metavar="NAME=ROLE", help="Make only this caller's certificate.")
@click.option("--days", type=click.IntRange(1, 3650), default=365, show_default=True, help="How long each is valid.")
@click.option("--key", type=click.Path(exists=True, dir_okay=False), help="The pseudonym key.  [default: the home's]")
def command(
    folder: Path, namespace: str, hosts: tuple[str, ...], callers: tuple[str, ...], days: int, key: str | None
) -> None:
    """Make an authority, a certificate for each service and role, and secrets.yaml for kubectl.

    Run it again to renew the certificates: the authority and the pseudonym key stay the same.
    """
    if not _NAME.fullmatch(namespace):
        raise BadInputError("--namespace takes lower-case letters, digits and hyphens")
    holders = dict(map(_caller, callers)) or SERVERS | CALLERS
    authority = Authority(folder)
    secrets = [] if callers else [secret("aislemap-key", namespace, {KEY_NAME: _pseudonym_key(folder, key)})]
    for name, role in holders.items():
        service = f"aislemap-{name}"
        within = [service, *(f"{service}.{namespace}{end}" for end in ("", ".svc", ".svc.cluster.local"))]
        names = [name, *within, "localhost", "127.0.0.1", "::1", *hosts] if name in SERVERS else []
        files = identity_files(authority.issue(name, role, days, names))
        for file, content in files.items():
            write_private(folder / name / file, content)
        secrets.append(secret(f"aislemap-tls-{name}", namespace, files))
    print_table(["name", "role", "folder"], ((name, role, folder / name) for name, role in holders.items()))
    if not callers:
        write_private(folder / "secrets.yaml", "".join(secrets).encode())
        say(f"For Kubernetes: kubectl apply -f {folder / 'secrets.yaml'}. Keep {folder} private, and back it up.")


def _caller(text: str) -> tuple[str, str]:
    name, _, role = text.partition("=")
    if not _NAME.fullmatch(name) or role not in ROLES or name in SERVERS | CALLERS:
        raise BadInputError(
            f"--caller takes NAME=ROLE: a new name of lower-case letters, digits and hyphens, and one of {ROLES}"
        )
    return name, role


def _pseudonym_key(folder: Path, named: str | None) -> bytes:
    """The folder keeps a copy, so that a renewal from another home never brings another key."""
    kept = folder / KEY_NAME
    if named or kept.exists():
        source = Path(named or kept)
    else:
        load_pseudonyms(settings := Settings())  # makes the home's key, or checks it against the home's data
        source = key_file(settings)
    key = source.read_bytes()
    if len(key) < KEY_BYTES:
        raise BadInputError(f"the pseudonym key {source} is shorter than {KEY_BYTES} bytes")
    if kept.exists() and kept.read_bytes() != key:
        raise BadInputError(f"{source} is not the key in {kept}, which the stored data may need")
    write_private(kept, key)
    return key
