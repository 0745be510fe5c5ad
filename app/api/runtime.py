"""What one running worker shares among its requests."""

from app.api.capacity import Capacity
from app.api.metrics import Metrics
from app.registry import Registry
from app.service.loading import load_model
from app.service.reading import limits_of
from app.settings import Settings


class Runtime:
    def __init__(self, settings: Settings, metrics: Metrics) -> None:
        self.metrics = metrics
        self.limits = limits_of(settings)
        self.registry = Registry(settings.database.get_secret_value(), load_model, settings.model_cache_bytes)
        self.capacity = Capacity(settings)

    def close(self) -> None:
        self.capacity.close()
        self.registry.close()
