"""One URL into one verified file. urllib3 counts the attempts and waits between them."""

import logging
import time
from contextlib import suppress
from http import HTTPStatus
from pathlib import Path

import requests
from requests.adapters import HTTPAdapter
from urllib3 import BaseHTTPResponse, Retry
from urllib3.exceptions import HTTPError, InvalidHeader, MaxRetryError, ReadTimeoutError

from milbench.data.catalogue.entries import RemoteFile, Unavailable
from milbench.progress import Progress

ATTEMPTS = 3
PAUSE_SECONDS = 0.25
TIMEOUT_SECONDS = 20
CHUNK_BYTES = 2**16
# For a host that says it is being asked too often. Each wait is twice the last, unless the host asks for longer.
WAITS = 6
FIRST_WAIT_SECONDS = 2
LONGEST_WAIT_SECONDS = 120
BUSY = HTTPStatus.TOO_MANY_REQUESTS
log = logging.getLogger(__name__)


class _PatientRetry(Retry):
    """A busy host has not failed, so it gets more attempts and longer waits than one that has."""

    @property
    def refusals(self) -> int:
        return sum(attempt.status == BUSY for attempt in self.history)

    @property
    def failures(self) -> int:
        return len(self.history) - self.refusals

    def is_exhausted(self) -> bool:
        return self.failures >= ATTEMPTS or self.refusals > WAITS

    def sleep(self, response: BaseHTTPResponse | None = None) -> None:
        if response is None or response.status != BUSY:
            time.sleep(PAUSE_SECONDS * self.failures)
            return
        seconds = FIRST_WAIT_SECONDS * 2 ** (self.refusals - 1)
        with suppress(InvalidHeader, ValueError, OverflowError):
            seconds = max(seconds, self.get_retry_after(response) or 0)
        seconds = min(seconds, LONGEST_WAIT_SECONDS)
        log.info("The host asks for fewer requests (HTTP 429), so the download waits %.0f s.", seconds)
        time.sleep(seconds)


_RETRY = _PatientRetry(total=None, status_forcelist={BUSY, *range(500, 600)}, raise_on_status=False)


def download(url: str, file: RemoteFile, progress: Progress, target: Path, retry: Retry = _RETRY) -> None:
    """Raises Unavailable, with the reason for the last failure, once `retry` is used up."""
    with requests.Session() as session:
        for scheme in ("http://", "https://"):
            session.mount(scheme, HTTPAdapter(max_retries=retry))
        with _request(session, url) as response:
            try:
                _receive(response.raw, file, progress, target)
                return
            except Unavailable as error:
                failure = error
    # urllib3 watches a streamed answer only as far as its headers, so it has to be told of a bad body.
    try:
        retry = (response.raw.retries or retry).increment("GET", url, error=failure)
    except MaxRetryError:
        raise failure from None
    retry.sleep()
    download(url, file, progress, target, retry)


def _request(session: requests.Session, url: str) -> requests.Response:
    try:
        response = session.get(url, stream=True, timeout=TIMEOUT_SECONDS)
    except requests.RequestException as error:
        reason = "timed out" if _is_timeout(error) else f"unreachable: {type(error).__name__}"
        raise Unavailable(reason) from error
    if not response.ok:
        response.close()
        raise Unavailable(f"HTTP {response.status_code}")
    return response


def _is_timeout(error: requests.RequestException) -> bool:
    # After retries, requests calls a silent host a ConnectionError, and keeps urllib3's reason inside it.
    reasons = [cause.reason for cause in error.args if isinstance(cause, MaxRetryError)]
    return isinstance(error, requests.Timeout) or any(isinstance(reason, ReadTimeoutError) for reason in reasons)


def _receive(body: BaseHTTPResponse, file: RemoteFile, progress: Progress, target: Path) -> None:
    received = 0
    try:
        with target.open("wb") as copy:
            for chunk in body.stream(CHUNK_BYTES, decode_content=True):
                copy.write(chunk)
                received += len(chunk)
                progress.advance(len(chunk))
        file.verify(target)
    except (HTTPError, Unavailable) as error:
        progress.advance(-received)  # one bar serves all the attempts at a file
        if isinstance(error, Unavailable):
            raise
        raise Unavailable("timed out" if isinstance(error, ReadTimeoutError) else "the transfer was cut off") from error
