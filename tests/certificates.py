"""A certificate authority of one test's own, and a server certificate that it signed."""

from datetime import UTC, datetime, timedelta
from ipaddress import ip_address
from pathlib import Path
from typing import NamedTuple
from uuid import uuid4

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import rsa
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat


class Certificates(NamedTuple):
    ca: Path
    cert: Path
    key: Path


def certificates(folder):
    """PEM files for a server on 127.0.0.1. Each call makes another authority, so give each its own folder."""
    ca_key, key = (rsa.generate_private_key(65537, 2048) for _ in range(2))
    authority, now = f"Test authority {uuid4().hex}", datetime.now(UTC)

    def sign(subject, public_key, *extensions):
        builder = x509.CertificateBuilder(
            issuer_name=x509.Name.from_rfc4514_string(f"CN={authority}"),
            subject_name=x509.Name.from_rfc4514_string(f"CN={subject}"),
            public_key=public_key,
            serial_number=x509.random_serial_number(),
            not_valid_before=now - timedelta(days=1),
            not_valid_after=now + timedelta(days=90),
        )
        # From Python 3.13 on, a chain without key identifiers is refused.
        for extension in (
            x509.SubjectKeyIdentifier.from_public_key(public_key),
            x509.AuthorityKeyIdentifier.from_issuer_public_key(ca_key.public_key()),
            *extensions,
        ):
            builder = builder.add_extension(extension, critical=isinstance(extension, x509.BasicConstraints))
        return builder.sign(ca_key, hashes.SHA256()).public_bytes(Encoding.PEM)

    signs_certificates = x509.KeyUsage(*[False] * 5, True, True, False, False)
    loopback = x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))])
    folder.mkdir(parents=True, exist_ok=True)
    made = Certificates(folder / "ca.pem", folder / "cert.pem", folder / "key.pem")
    made.ca.write_bytes(sign(authority, ca_key.public_key(), x509.BasicConstraints(True, None), signs_certificates))
    made.cert.write_bytes(sign("127.0.0.1", key.public_key(), loopback))
    made.key.write_bytes(key.private_bytes(Encoding.PEM, PrivateFormat.TraditionalOpenSSL, NoEncryption()))
    return made
