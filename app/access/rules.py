"""The scopes that open each route, by the route's name. One that is not listed is for admins."""

import re
from functools import lru_cache
from typing import NamedTuple

from fastapi import FastAPI
from fastapi.routing import iter_route_contexts

OPEN = ()
ANY_KEY = ("predict", "learn", "train")
ADMIN = ("admin",)

_ROUTES_BY_SCOPES: dict[tuple[str, ...], str] = {
    OPEN: """
        health check_liveness check_readiness v2_server_live v2_server_ready
        console_page console_file console_sample api_reference static-offline-docs openapi
    """,
    ANY_KEY: """
        list_algorithms get_metrics
        list_models get_model list_versions list_aliases get_history get_status follow_model
        v2_server_metadata v2_repository_index v2_model_metadata v2_model_config v2_model_ready
        mlflow_ping mlflow_version
    """,
    ("predict",): """
        predict rank reconstruct recommendations tailored_recommendations similar read_image
        draw_reading_stages v2_infer v2_load_model v2_unload_model mlflow_invocations
    """,
    ("learn",): "learn feedback",
    ("learn", "train"): "create_model take_snapshot roll_back",
    ("train",): """
        upload_dataset list_datasets get_dataset list_rows download_dataset delete_dataset
        upload_file list_files get_file delete_file
        submit_train_job submit_search_job submit_evaluate_job submit_predict_job
        submit_diagnose_job submit_ceiling_job submit_ocr_job submit_ocr_evaluate_job
        list_jobs get_job follow_job cancel_job
        list_dataset_plots list_model_plots list_job_plots
        draw_dataset_plot draw_model_plot draw_job_plot
        set_alias delete_alias delete_model delete_version export_model import_model
    """,
    ADMIN: "create_key list_keys revoke_key",
}
SCOPES = {name: scopes for scopes, names in _ROUTES_BY_SCOPES.items() for name in names.split()}
_PATHS_REMEMBERED = 512


class Rule(NamedTuple):
    """What a request needs, and what its path names."""

    scopes: tuple[str, ...]
    model: str | None
    job_id: str | None


class Rules:
    def __init__(self, api: FastAPI) -> None:
        self._routes: list[tuple[re.Pattern[str], set[str], str]] = [
            (route.path_regex, route.methods or {"GET"}, route.name or "")
            for route in iter_route_contexts(api.routes)
        ]
        self.find = lru_cache(_PATHS_REMEMBERED)(self._find)

    def methods_of(self, path: str) -> set[str]:
        return {each for paths, methods, _ in self._routes if paths.match(path) for each in methods}

    def _find(self, method: str, path: str) -> Rule | None:
        """By the first route that matches, as the router goes."""
        for paths, methods, name in self._routes:
            if ("GET" if method == "HEAD" else method) in methods and (found := paths.match(path)):
                named = found.groupdict()
                model = named.get("model") or (
                    named.get("name") if path.startswith("/v1/models/") else None
                )
                return Rule(SCOPES.get(name, ADMIN), model, named.get("job_id"))
        return None
