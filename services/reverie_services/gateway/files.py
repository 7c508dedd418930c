"""`.hrm` files that the observatory has opened. They are held in memory, and never stored."""

import asyncio
import hashlib
import io
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from reverie.protocol.decoding import decode
from reverie.protocol.errors import Damaged, InvalidInput, NotFound
from reverie.protocol.verbs import READ_VERBS, VERBS
from reverie_services.gateway.documents import OpenedFile

MAX_BYTES = 128 << 20
_KEPT = 3


class Files:
    def __init__(self) -> None:
        self._by_id: dict[str, Any] = {}
        self._worker = ThreadPoolExecutor(1, "files")  # an HRM is not for two threads at once

    async def open(self, data: bytes) -> OpenedFile:
        """Its id is a hash of the file, so only someone who has the file can name it."""

        def work() -> OpenedFile:
            from reverie_engine.storage.file_reads import HrmFile

            file_id = hashlib.sha256(data).hexdigest()[:32]
            file = self._by_id[file_id] = HrmFile(io.BytesIO(data), "the file")
            for oldest in list(self._by_id)[:-_KEPT]:
                del self._by_id[oldest]
            return OpenedFile(file_id, file.source)

        try:
            return await asyncio.wrap_future(self._worker.submit(work))
        except Damaged as error:
            raise InvalidInput(str(error)) from None

    async def answer(self, file_id: str, verb: str, body: bytes) -> object:
        file = self._by_id.get(file_id)  # once: the worker may drop it at any moment
        if file is None:
            raise NotFound("that file is no longer open here; open it again")
        if verb not in READ_VERBS:
            raise NotFound(f"a file answers only {', '.join(sorted(READ_VERBS))}")
        request = decode(body or b"{}", VERBS[verb].request)
        return await asyncio.wrap_future(self._worker.submit(file.answer, verb, request))
