"""Provides the ASGI app, for `uvicorn app.main:app`."""

from app.importing import lasting_imports

with lasting_imports():
    from app.api.application import create_app
    from app.settings import Settings

    app = create_app(Settings.from_environment())
