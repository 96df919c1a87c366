"""A private certificate authority, a certificate for each service and role, and their Kubernetes Secrets."""

import base64
import ipaddress
import os
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID

from aislemap.errors import BadInputError, StateError
from aislemap.rpc.config import IDENTITY_FILES, Identity
from aislemap.storage import filesystem

AUTHORITY_DAYS = 3650
_CLOCK_SKEW = timedelta(hours=1)
_PEM = serialization.Encoding.PEM


class Authority:
    def __init__(self, folder: Path) -> None:
        """The folder's authority, made on first use."""
        key_path, certificate_path = folder / "ca.key", folder / "ca.crt"
        if not key_path.exists() and not certificate_path.exists():
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            key = ec.generate_private_key(ec.SECP256R1())
            name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, f"aislemap CA {os.urandom(4).hex()}")])
            made = _certificate(name, key, name, AUTHORITY_DAYS, is_authority=True).sign(key, hashes.SHA256())
            write_private(key_path, _key_text(key))
            write_private(certificate_path, made.public_bytes(_PEM))
        try:
            loaded = serialization.load_pem_private_key(key_path.read_bytes(), password=None)
            self._certificate = x509.load_pem_x509_certificate(certificate_path.read_bytes())
        except (FileNotFoundError, ValueError, TypeError) as error:
            raise StateError(f"ca.key or ca.crt in {folder} is missing or damaged: restore it") from error
        if not isinstance(loaded, ec.EllipticCurvePrivateKey) or loaded.public_key() != self._certificate.public_key():
            raise StateError(f"{key_path} is not the key that aislemap made for {certificate_path}")
        if self._certificate.not_valid_after_utc < datetime.now(UTC):
            raise StateError(f"{certificate_path} has expired: make a new authority in a new folder")
        self._key = loaded

    def issue(self, name: str, role: str, days: int, hosts: Sequence[str] = ()) -> Identity:
        """A caller's certificate. With `hosts` it is also a server's, under those names."""
        key = ec.generate_private_key(ec.SECP256R1())
        subject = x509.Name(
            [
                x509.NameAttribute(x509.NameOID.ORGANIZATIONAL_UNIT_NAME, role),
                x509.NameAttribute(x509.NameOID.COMMON_NAME, name),
            ]
        )
        uses = [ExtendedKeyUsageOID.CLIENT_AUTH, *([ExtendedKeyUsageOID.SERVER_AUTH] if hosts else [])]
        builder = (
            _certificate(subject, key, self._certificate.subject, days, is_authority=False)
            .add_extension(x509.ExtendedKeyUsage(uses), critical=False)
            .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key()), critical=False)
        )
        if hosts:
            builder = builder.add_extension(x509.SubjectAlternativeName(map(_host_name, hosts)), critical=False)
        signed = builder.sign(self._key, hashes.SHA256())
        return Identity(self._certificate.public_bytes(_PEM), _key_text(key), signed.public_bytes(_PEM))


def identity_files(identity: Identity) -> dict[str, bytes]:
    return dict(zip(IDENTITY_FILES, identity, strict=True))


def secret(name: str, namespace: str, files: Mapping[str, bytes]) -> str:
    """A manifest. Any Secret but a certificate's is immutable, so that a later apply cannot replace a key in use."""
    kind = "type: kubernetes.io/tls" if "tls.crt" in files else "immutable: true"
    data = "".join(f"  {file}: {base64.b64encode(content).decode()}\n" for file, content in files.items())
    return (
        f'---\napiVersion: v1\nkind: Secret\nmetadata:\n  name: {name}\n  namespace: "{namespace}"\n'
        f"{kind}\ndata:\n{data}"
    )


def write_private(path: Path, content: bytes) -> None:
    with filesystem.writing(path) as file:
        os.fchmod(file.fileno(), 0o600)
        file.write(content)


def _certificate(
    subject: x509.Name, key: ec.EllipticCurvePrivateKey, issuer: x509.Name, days: int, is_authority: bool
) -> x509.CertificateBuilder:
    now = datetime.now(UTC)
    usage = x509.KeyUsage(
        digital_signature=True,
        key_cert_sign=is_authority,
        crl_sign=is_authority,
        content_commitment=False,
        key_encipherment=False,
        data_encipherment=False,
        key_agreement=False,
        encipher_only=False,
        decipher_only=False,
    )
    return (
        x509.CertificateBuilder(issuer, subject, key.public_key(), x509.random_serial_number())
        .not_valid_before(now - _CLOCK_SKEW)
        .not_valid_after(now + timedelta(days))
        .add_extension(x509.BasicConstraints(is_authority, 0 if is_authority else None), critical=True)
        .add_extension(usage, critical=True)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
    )


def _host_name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        if not host.isascii() or not host.removeprefix("*.").replace(".", "").replace("-", "").isalnum():
            raise BadInputError(f"{host!r} is not a host name or an IP address") from None
        return x509.DNSName(host)


def _key_text(key: ec.EllipticCurvePrivateKey) -> bytes:
    return key.private_bytes(_PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
