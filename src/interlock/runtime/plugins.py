"""`runtime.plugins`: trusting publishers, installing their plugins, and calling those as an app does."""

import os
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

from ..core.errors import InvalidArguments, NotFound, UsageError
from ..core.plugins import Archive, BadPlugin, Installation, Publisher
from ..core.records import Execution
from ..core.text import shorten, suggestion
from ..core.values import codec_for, dump, load
from ..engine.admission import Placement
from ..engine.secrets import check_handles
from ..governance import log
from ..governance.access import Permission
from ..governance.plugins import not_installed
from ..journal.change import Transaction
from ..journal.reader import Reader
from ..plugins import archive, signing
from ..plugins.calls import app_call
from ..plugins.capabilities import PluginCapability, PluginTool
from ..plugins.manifest import NAME, Form, is_older, read_contents, split_name
from ..plugins.offers import Offer, load_offer, offer_of
from ..plugins.views import PluginPage, PluginView, plugin_page, plugin_view
from ..remote.offers import last_offers
from .handle import Handle
from .parts import Parts
from .starting import Starter

T = TypeVar("T")


class Plugins:
    """Each change is on record, and binds every worker from its next dispatch on."""

    def __init__(self, parts: Parts) -> None:
        self._parts = parts
        self._tenant = parts.caller.tenant

    # Publishers.

    def trust(self, name: str, public_key: str) -> Publisher:
        """Whoever holds this key may write plugins that run with all of the worker's rights. For the owner alone."""
        self._parts.access.require_owner("Trusting a publisher lets its code run with all of the worker's rights")
        public_key = signing.checked_public_key(public_key)
        if not re.fullmatch(r"\w[\w.@ -]{0,63}", name):
            raise UsageError("A publisher's name is up to 64 letters, digits, spaces and the signs . @ _ -")

        def trust(tx: Transaction) -> Publisher:
            for other in self._publishers(tx):
                if (other.name, other.public_key) == (name, public_key):
                    return other
                if other.name == name or other.public_key == public_key:
                    raise UsageError(
                        f"The publisher {other.name} is trusted with the key {other.public_key}, and each name has "
                        "one key. Choose another name, or withdraw that with `interlock plugins distrust`."
                    )
            tx.insert(publisher := Publisher(self._tenant, public_key, name, self._parts.caller.principal, tx.now))
            log.record(tx, self._parts.caller, "publisher_trusted", name, public_key=public_key)
            return publisher

        return self._parts.govern(trust)

    def distrust(self, name: str) -> Publisher:
        """The publisher's plugins stay installed, and offer nothing."""

        def distrust(tx: Transaction) -> Publisher:
            known = {each.name: each for each in self._publishers(tx)}
            if name not in known:
                hint = suggestion(name, known) or " `interlock plugins publishers` lists them."
                raise NotFound(f"No publisher named {shorten(name, 80)!r} is trusted.{hint}")
            tx.rows("publisher_remove", tenant=self._tenant, name=name)
            log.record(tx, self._parts.caller, "publisher_distrusted", name, public_key=known[name].public_key)
            return known[name]

        return self._parts.govern(distrust)

    def publishers(self) -> list[Publisher]:
        return self._read("read", self._publishers)

    # Installing.

    def install(self, source: bytes | str | os.PathLike[str], *, downgrade: bool = False) -> PluginView:
        """Takes an archive or its path. It replaces the publisher's other version, and is disabled if that was."""
        self._require("governance")
        packed = source if isinstance(source, bytes) else archive.read_archive(Path(source).expanduser())
        package, caller = signing.verify(packed), self._parts.caller

        def check_signer(reader: Reader) -> None:
            if not reader.lookup(Publisher, self._tenant, package.public_key):
                raise signing.untrusted(package)

        self._read("governance", check_signer)
        manifest = read_contents(package.files).manifest
        name, version, key, digest = manifest.name, manifest.version, package.public_key, package.digest

        def check(reader: Reader) -> Installation | None:
            check_signer(reader)
            before = reader.lookup(Installation, self._tenant, name)
            if before and before.public_key != package.public_key:
                raise BadPlugin(
                    "plugin_name_taken",
                    f"The installed plugin {name} is signed with another key. If this one is to take its place, and "
                    f"the rules that name it, first run `interlock plugins remove {name}`.",
                )
            if before and not downgrade and is_older(version, before.version):
                raise BadPlugin(
                    "plugin_older",
                    f"This is {name} {version}, and {before.version} is installed. To go back, and lose what has been "
                    "mended since, install it with --downgrade, or in Python with downgrade=True.",
                )
            return before

        if (before := self._read("governance", check)) is None or before.enabled:
            load_offer(package)  # A version that does not load must not replace one that does.

        def install(tx: Transaction) -> None:
            before = check(tx)
            enabled = before is None or bool(before.enabled)
            self._delete(tx, name)
            tx.insert(Installation(self._tenant, name, version, key, digest, enabled, caller.principal, tx.now))
            tx.insert(Archive(self._tenant, name, packed))
            log.record(tx, caller, "plugin_installed", name, version=version, public_key=key, digest=digest)

        self._parts.govern(install)
        return self._view(name, "governance")

    def enable(self, name: str) -> PluginView:
        return self._switch(name, True)

    def disable(self, name: str) -> PluginView:
        """Refuses all of its calls that have not been dispatched, approved ones included."""
        return self._switch(name, False)

    def _switch(self, name: str, enabled: bool) -> PluginView:
        def switch(tx: Transaction) -> None:
            if bool((installed := self._installed(tx, name)).enabled) != enabled:
                tx.update(installed, enabled=enabled)
                log.record(tx, self._parts.caller, "plugin_enabled" if enabled else "plugin_disabled", name)

        self._parts.govern(switch)
        return self._view(name, "governance")

    def remove(self, name: str) -> None:
        def remove(tx: Transaction) -> None:
            digest = self._installed(tx, name).digest
            self._delete(tx, name)
            log.record(tx, self._parts.caller, "plugin_removed", name, digest=digest)

        self._parts.govern(remove)

    # Reading. Each of these checks what the store holds again.

    def all(self) -> list[PluginView]:
        installed = self._read("read", lambda db: db.all(Installation, "plugins_installed", tenant=self._tenant))
        return [self._describe(each, "read") for each in installed]

    def get(self, name: str) -> PluginView:
        return self._view(name, "read")

    def page(self, name: str) -> PluginPage:
        """All files of the plugin's page. Whoever shows it must sandbox it."""
        return plugin_page(self._offer(name, "read"))

    # Calling.

    def capability(self, name: str) -> PluginCapability | PluginTool:
        """What `plugin.capability` means now. Nothing else names one."""
        self._require("control")
        plugin, capability = split_name(name)
        return self._offer(plugin, "control").capability(capability, "app")

    def form(self, plugin: str, form_id: str) -> Form:
        return _form(self._offer(plugin, "control"), form_id)

    def call(
        self,
        capability: str,
        arguments: Mapping[str, Any] | None = None,
        *,
        key: str | None = None,
        conversation: str | None = None,
        digest: str | None = None,
    ) -> Handle[Any]:
        """Starts an execution that makes this one call as the caller `app`. It passes the gate like a model's.

        With a `digest`, it is refused unless that is the installed version's.
        """
        self._require("control")
        plugin, name = split_name(capability)
        return self._start(plugin, lambda _: (name, {}), arguments, key, conversation, digest)

    def press(
        self,
        plugin: str,
        form_id: str,
        values: Mapping[str, Any] | None = None,
        *,
        key: str | None = None,
        conversation: str | None = None,
        digest: str | None = None,
    ) -> Handle[Any]:
        """Presses a workbench's button, with these values in its form's fields."""

        def choose(offer: Offer) -> tuple[str, dict[str, Any]]:
            form = _form(offer, form_id)
            fields = [each.name for each in form.fields]
            for name in [name for name in values or {} if name not in fields]:
                hint = suggestion(str(name), fields) or f" It has: {', '.join(fields) or 'none'}."
                raise InvalidArguments(f"The form {form_id} has no field {name!r:.80}.{hint}")
            return form.capability, load(dump(form.arguments))

        return self._start(plugin, choose, values, key, conversation, digest)

    def _start(
        self,
        plugin: str,
        choose: Callable[[Offer], tuple[str, dict[str, Any]]],
        given: Mapping[str, Any] | None,
        key: str | None,
        conversation: str | None,
        digest: str | None,
    ) -> Handle[Any]:
        """`choose` gives the capability's name, and the arguments that the plugin fixes."""
        self._require("control")
        plain = codec_for(dict[str, Any]).to_plain(dict(given or {}), self._parts.settings.limits)
        try:
            offer = self._offer(plugin, "control")
            if digest not in (None, offer.package.digest):
                raise BadPlugin("plugin_replaced", f"Another version of {plugin} is installed now. Load it again.")
        except BadPlugin:
            if key and (earlier := self._read("control", lambda db: self._started(db, key, plugin, plain))):
                return Handle(self._parts, earlier, app_call)
            raise
        name, fixed = choose(offer)
        found, plain = offer.capability(name, "app"), plain | fixed
        check_handles(found.contract, found.signature.from_plain(plain), by_author=False)  # Before anything is stored.
        return Starter(self._parts, Placement(key, conversation)).start(app_call, found.name, plain)

    def _started(self, reader: Reader, key: str, plugin: str, given: dict[str, Any]) -> str | None:
        """The call that this one repeats. Whoever lost its reply must not hear "refused" of a call that was made."""
        found = reader.first(Execution, "execution_by_key", tenant=self._tenant, key=key) if key.isprintable() else None
        if found and found.program == app_call.name and self._parts.access.sees(reader, found.conversation_id):
            match load(reader.content(found.id, 1)):
                case {"capability": str(name), "arguments": dict(arguments)} if name.startswith(f"{plugin}."):
                    return found.id if given.items() <= arguments.items() else None
        return None

    # The store.

    def _read(self, permission: Permission, work: Callable[[Reader], T]) -> T:
        def permitted(reader: Reader) -> T:
            self._parts.access.require(reader, permission)
            return work(reader)

        return self._parts.journal.read(permitted)

    def _require(self, permission: Permission) -> None:
        self._parts.access.require_first(self._parts.journal, permission)

    def _publishers(self, reader: Reader) -> list[Publisher]:
        return reader.all(Publisher, "publishers_trusted", tenant=self._tenant)

    def _installed(self, reader: Reader, name: str) -> Installation:
        if not re.fullmatch(NAME, name) or (installed := reader.lookup(Installation, self._tenant, name)) is None:
            raise NotFound(str(not_installed(shorten(name, 80))))
        return installed

    def _delete(self, tx: Transaction, name: str) -> None:
        for query in ("plugin_archive_remove", "plugin_remove"):
            tx.rows(query, tenant=self._tenant, name=name)

    def _offer(self, name: str, permission: Permission) -> Offer:
        if not re.fullmatch(NAME, name):
            self._require(permission)
            raise not_installed(shorten(name, 80))
        return offer_of(lambda work: self._read(permission, work), self._tenant, name, verify_again=True)

    def _view(self, name: str, permission: Permission) -> PluginView:
        return self._describe(self._read(permission, lambda reader: self._installed(reader, name)), permission)

    def _describe(self, installed: Installation, permission: Permission) -> PluginView:
        publisher = self._read(permission, lambda db: db.lookup(Publisher, self._tenant, installed.public_key))
        offer: Offer | BadPlugin
        try:
            offer = self._offer(installed.name, permission)
        except BadPlugin as problem:
            offer = problem
        source, caller = offer.source if isinstance(offer, Offer) else None, self._parts.caller
        pinned = self._read(permission, lambda reader: last_offers(reader, source, caller)) if source else {}
        return plugin_view(installed, publisher.name if publisher else None, offer, pinned)


def _form(offer: Offer, form_id: str) -> Form:
    forms = {each.id: each for each in offer.manifest.workbench}
    if form_id not in forms:
        hint = suggestion(form_id, forms) or f" It has: {', '.join(forms) or 'none'}."
        raise NotFound(f"The plugin {offer.manifest.name} has no form {shorten(form_id, 80)!r}.{hint}")
    return forms[form_id]
