"""Calls to one learner of a running service."""

from collections.abc import Sequence
from typing import Any

import httpx

from ..contract.errors import OwlstreamError, Unavailable
from ..contract.frames import DEFAULT_SOURCE, Judged
from ..contract.learners import DEFAULT_LEARNER, Status, learner_path
from ..contract.oracle import Answer, ExamplesAdded, Labelled, Labels, Queries, Query
from ..contract.trainings import ModelVersion, Training

_ERRORS = {kind.status: kind for kind in OwlstreamError.__subclasses__()}


class Client:
    def __init__(self, url: str, key: str, learner: str = DEFAULT_LEARNER) -> None:
        self.url, self.learner, self._path = url, learner, learner_path(learner)
        # A proxy from the environment has no business with a service on this machine, nor with its key.
        local = httpx.URL(url).host in ("localhost", "127.0.0.1", "::1")
        self._http = httpx.Client(
            base_url=url, headers={"Authorization": f"Bearer {key}"}, timeout=120, trust_env=not local
        )

    def __enter__(self) -> "Client":
        return self

    def __exit__(self, *_: object) -> None:
        self._http.close()

    def call(self, method: str, path: str, **options: Any) -> Any:
        """Any call, with httpx's options. A problem document is raised as the error that it stands for."""
        try:
            response = self._http.request(method, path, **options)
        except httpx.TransportError as error:
            raise Unavailable(
                f"No answer from {self.url} ({error}). Start `owlstream serve`, or set OWLSTREAM_URL."
            ) from error
        if not response.is_success:
            is_problem = response.headers.get("content-type") == "application/problem+json"
            detail = response.json()["detail"] if is_problem else f"{self.url} answered {response.status_code}."
            raise _ERRORS.get(response.status_code, OwlstreamError)(detail)
        return response.json() if response.content else None

    def listed(self, path: str) -> list[Any]:
        """Every item of a paged list."""
        items, query = [], {"limit": "1000"}
        while True:
            page = self.call("GET", path, params=query)
            items += page["items"]
            if not page["next"]:
                return items
            query["cursor"] = page["next"]

    def status(self) -> Status:
        return Status.model_validate(self.call("GET", self._path))

    def change_settings(self, **settings: object) -> Status:
        return Status.model_validate(self.call("PATCH", self._path, json={"settings": settings}))

    def judge(
        self, images: Sequence[bytes], source: str = DEFAULT_SOURCE, learn: bool = True, refs: Sequence[str] = ()
    ) -> Judged:
        query, form = {"source": source, "learn": learn}, {"ref": list(refs)}
        return Judged.model_validate(
            self.call("POST", f"{self._path}/frames", params=query, data=form, files=_files(images))
        )

    def add_examples(self, label: str, images: Sequence[bytes]) -> ExamplesAdded:
        added = self.call("POST", f"{self._path}/examples", params={"label": label}, files=_files(images))
        return ExamplesAdded.model_validate(added)

    def ask(self, count: int) -> list[Query]:
        return Queries.model_validate(self.call("POST", f"{self._path}/oracle/queries", json={"count": count})).queries

    def answer(self, answers: Sequence[Answer]) -> Labelled:
        body = Labels(labels=list(answers)).model_dump()
        return Labelled.model_validate(self.call("POST", f"{self._path}/oracle/labels", json=body))

    def upload_model(self, weights: bytes, class_names: bytes | None = None, **details: str) -> ModelVersion:
        """Waits while every example is embedded again, however long that takes."""
        files = {"file": weights} | ({} if class_names is None else {"classes": class_names})
        return ModelVersion.model_validate(
            self.call("POST", f"{self._path}/models", data=details, files=files, timeout=None)
        )

    def start_training(self) -> Training:
        return Training.model_validate(self.call("POST", f"{self._path}/trainings"))

    def training(self, training_id: int) -> Training:
        return Training.model_validate(self.call("GET", f"{self._path}/trainings/{training_id}"))


def _files(images: Sequence[bytes]) -> list[tuple[str, tuple[str, bytes]]]:
    return [("files", (str(position), image)) for position, image in enumerate(images)]
