"""A site's folder: its settings, its key, and the invite that it joined with."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from cryptography.hazmat.primitives.asymmetric.ec import EllipticCurvePublicKey

from fedids.config import read_yaml, validate
from fedids.errors import UserError
from fedids.files import write_atomically
from fedids.invite import Invite, as_yaml
from fedids.keys import PublicKey, create_private_key, read_private_key
from fedids.privacy.statement import declared_size
from fedids.private_folder import FORMAT, create_folder, require_unshared
from fedids_client.ledger import Ledger
from fedids_client.settings import SiteSettings


class SiteFolder:
    def __init__(self, path: Path) -> None:
        if not (path / "site.yaml").exists():
            raise UserError(f"{path} is not a site's folder: make one with `fedids client init`.")
        require_unshared(path)
        self.path = path
        self.settings = validate(SiteSettings, read_yaml(path / "site.yaml"), str(path / "site.yaml"))
        self.invite = Invite.read(path / "invite.yaml")
        self.key = read_private_key(path / "site.key")
        self.public_key = PublicKey(self.settings.name, self.key.public_key())
        self.data = [path / each for each in self.settings.data]
        self.ledger = _ledger(path, self.settings)

    @classmethod
    def create(cls, path: Path, invite_file: Path, data: Sequence[Path], **given: Any) -> "SiteFolder":
        if (path / "site.yaml").exists():
            raise UserError(f"{path} already holds a site, and is left as it is: edit its site.yaml instead.")
        if (path / "server.yaml").exists():
            raise UserError(f"{path} holds a coordinator: give the site a folder of its own.")
        invite = Invite.read(invite_file)
        for each in data:
            each.stat()
        given |= {"format": FORMAT, "data": [each.absolute() for each in data]}
        settings = validate(SiteSettings, given, "")
        ledger = Ledger(path / "ledger.json")
        if ledger.path.exists():
            _ledger(path, settings)
        elif settings.epsilon_limit is not None:
            if (path / "sent.jsonl").exists():
                raise UserError(f"{path} has sent updates that no ledger records: give new flows a new folder.")
            declared = _declared_flows(settings)
            create_folder(path)
            ledger.create(settings.epsilon_limit, declared)
        create_folder(path)
        key = read_private_key(file) if (file := path / "site.key").exists() else create_private_key(file)
        PublicKey(settings.name, key.public_key()).write(path / f"{settings.name}.pub")
        write_atomically(path / "invite.yaml", as_yaml(invite.model_dump()).encode(), mode=0o644)
        write_atomically(path / "site.yaml", settings.as_commented_yaml().encode(), mode=0o600)
        return cls(path)

    def trust(self, partner: PublicKey) -> None:
        """Pin a partner's key. A pin is never replaced, and one key has one name, so that it counts once."""
        for name, key in (self.trusted() | {self.settings.name: self.public_key.key}).items():
            if (name == partner.name) != (key == partner.key) or partner.name == self.settings.name:
                raise UserError(
                    f"{partner.name} is this site, or its name or key is pinned otherwise: "
                    f"if the partner has a new key, first remove its file from {self.path / 'trusted'}."
                )
        create_folder(self.path / "trusted")
        partner.write(self.path / "trusted" / f"{partner.name}.pub")

    def trusted(self) -> dict[str, EllipticCurvePublicKey]:
        return {pin.name: pin.key for pin in map(PublicKey.read, (self.path / "trusted").glob("*.pub"))}


def _ledger(path: Path, settings: SiteSettings) -> Ledger | None:
    """The site's ledger, if it has a limit. No edit of site.yaml can lift one."""
    ledger = Ledger(path / "ledger.json")
    if settings.epsilon_limit is None and not ledger.path.exists():
        return None
    if (fixed := ledger.read().epsilon) != settings.epsilon_limit:
        raise UserError(f"{ledger.path} fixes this site's limit for good: set epsilon_limit to {fixed:g} again.")
    return ledger


def _declared_flows(settings: SiteSettings) -> int:
    from fedids_client.holdings import check_files  # the readers are slow to import

    return declared_size(check_files(settings.data, settings.reading)[1])
