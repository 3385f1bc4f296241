"""HDFS through WebHDFS or HttpFS."""

from __future__ import annotations

import getpass
import os
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, quote, urlsplit
from xml.etree import ElementTree

import requests
from fsspec.implementations.webhdfs import WebHDFS
from fsspec.spec import AbstractBufferedFile

from airflow_skew.remote.kerberos import negotiate

WEB_PORTS = {"http": 9870, "https": 9871}  # a namenode's defaults
_TIMEOUT_SECONDS = 60


class Hdfs(WebHDFS):
    """Adds to fsspec's client a time-out, fail-over, and files that are still being written."""

    def __init__(
        self,
        namenodes: Sequence[str],
        *,
        login: str | None = None,
        password: str | None = None,
        verify: bool | str = True,
        cert: Any = None,
    ) -> None:
        super().__init__("", user=login, password=password, session_cert=cert)
        self._urls = [f"{namenode}/webhdfs/v1" for namenode in namenodes]
        self.url = self._urls[0]
        self.session.hooks["response"].append(negotiate)
        # On the session itself, `verify` would lose to REQUESTS_CA_BUNDLE.
        self.session.request = partial(
            self.session.request, timeout=_TIMEOUT_SECONDS, verify=verify
        )

    @classmethod
    def _strip_protocol(cls, path: str) -> str:
        return path  # fsspec's would cut a name at # or ?

    def _call(self, *args: Any, **kwargs: Any) -> requests.Response:
        for other in [url for url in self._urls if url != self.url]:
            try:
                return super()._call(*args, **kwargs)
            except (requests.ConnectionError, requests.Timeout):
                self.url = other
            except RuntimeError as error:
                if "state standby" not in str(error):
                    raise
                self.url = other
        return super()._call(*args, **kwargs)

    def mv(self, path1: str, path2: str, **kwargs: Any) -> None:
        """A plain RENAME onto an existing file does nothing, and still answers 200."""
        answer = self._call("RENAME", "put", path1, destination=path2, renameoptions="OVERWRITE")
        if answer.content and not answer.json()["boolean"]:
            raise OSError(f"HDFS did not rename {path1} to {path2}")

    def _open(self, path: str, mode: str = "rb", block_size: Any = None, **kwargs: Any) -> Any:
        if mode == "rb":
            return _HdfsFile(self, path, block_size)
        return super()._open(path, mode, block_size, **kwargs)


class _HdfsFile(AbstractBufferedFile):
    """The namenode's length of an open file lags, and it refuses to be asked for more. So the
    datanode that it redirects to is asked for the length and for every range."""

    def __init__(self, hdfs: Hdfs, path: str, block_size: int | None) -> None:
        listed = hdfs.info(path)["size"]
        url, query = f"{hdfs.url}{quote(path)}", {**hdfs.pars, "op": "OPEN"}
        with hdfs.session.get(url, params=query, stream=True) as response:
            response.raise_for_status()
            self._url, _, query_text = response.url.partition("?")
            self._query = dict(parse_qsl(query_text))
            size = int(response.headers.get("Content-Length", listed))
        super().__init__(hdfs, path, block_size=block_size, size=size)

    def _fetch_range(self, start: int, end: int) -> bytes:
        if (length := min(end, self.size) - start) <= 0:
            return b""
        query = {**self._query, "offset": start, "length": length}
        response = self.fs.session.get(self._url, params=query)
        response.raise_for_status()
        return response.content


def hadoop_options(authority: str) -> dict[str, Any]:
    """For hdfs://AUTHORITY/, from the files in HADOOP_CONF_DIR, or else Hadoop's default port."""
    conf = _hadoop_conf()
    default = urlsplit(conf.get("fs.defaultFS", ""))
    authority = authority or (default.netloc if default.scheme == "hdfs" else "")
    if not authority:
        raise ValueError(
            "it names no namenode. Write hdfs://HOST/PATH, give a connection of type webhdfs, or "
            "set HADOOP_CONF_DIR"
        )
    scheme = "https" if conf.get("dfs.http.policy") == "HTTPS_ONLY" else "http"
    setting = f"dfs.namenode.{scheme}-address"
    addresses = [value for key, value in conf.items() if key.startswith(f"{setting}.{authority}.")]
    if not addresses:
        port = conf.get(setting, "").rpartition(":")[2] or WEB_PORTS[scheme]
        addresses = [f"{urlsplit(f'//{authority}').hostname}:{port}"]
    # Under Kerberos the ticket names the user, and older namenodes refuse another name beside it.
    is_secure = conf.get("hadoop.security.authentication", "").lower() == "kerberos"
    return {
        "namenodes": [f"{scheme}://{address}" for address in addresses],
        "login": None if is_secure else os.environ.get("HADOOP_USER_NAME") or getpass.getuser(),
    }


def _hadoop_conf() -> dict[str, str]:
    conf = {}
    if folder := os.environ.get("HADOOP_CONF_DIR"):
        for file in (Path(folder, "core-site.xml"), Path(folder, "hdfs-site.xml")):
            try:
                with suppress(FileNotFoundError):
                    for each in ElementTree.parse(file).iter("property"):
                        conf[each.findtext("name", "").strip()] = each.findtext("value", "").strip()
            except ElementTree.ParseError as error:
                raise ValueError(f"{file} is not XML: {error}") from None
    return conf
