"""A site's folder: its settings, its key, and the invite that it joined with."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from fedids.config import read_yaml, validate
from fedids.errors import UserError
from fedids.files import write_atomically
from fedids.invite import Invite, as_yaml
from fedids.keys import PublicKey, create_private_key, read_private_key
from fedids.private_folder import FORMAT, create_folder, require_unshared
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
        create_folder(path)
        key = read_private_key(file) if (file := path / "site.key").exists() else create_private_key(file)
        PublicKey(settings.name, key.public_key()).write(path / f"{settings.name}.pub")
        write_atomically(path / "invite.yaml", as_yaml(invite.model_dump()).encode(), mode=0o644)
        write_atomically(path / "site.yaml", settings.as_commented_yaml().encode(), mode=0o600)
        return cls(path)
