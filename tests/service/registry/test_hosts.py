"""URLs that list several PostgreSQL hosts."""

import traceback

import pytest

from mahal.errors import InvalidOptionError, StorageError
from tests.servers import free_port
from tests.service.registry.samples import add, writing


def behind_a_dead_host(url):
    return url.replace("mahal@", f"mahal:top%40secret@127.0.0.1:{free_port()},")


@pytest.mark.parametrize("scheme", ["postgresql", "postgres", "postgresql+psycopg"])
def test_a_dead_first_host_is_passed_over(open_registry, postgres, scheme):
    plain = postgres.new_database()
    registry = open_registry(
        behind_a_dead_host(plain).replace("postgresql", scheme) + "?target_session_attrs=read-write"
    )
    add(registry, "pump", "a")
    assert open_registry(plain).get("pump").model == "a"
    assert "secret" not in registry.location
    assert open_registry(registry.location).get("pump").model == "a"


def test_each_host_s_refusal_is_given_without_the_password(open_registry, postgres):
    plain = postgres.new_database()
    with writing(plain) as connection:
        connection.exec_driver_sql(f"ALTER DATABASE {plain.rpartition('/')[2]} SET default_transaction_read_only = on")
    url = behind_a_dead_host(plain) + "?target_session_attrs=read-write"
    with pytest.raises(StorageError, match=r"Connection refused.*session is read-only") as refusal:
        open_registry(url)
    assert "secret" not in "".join(traceback.format_exception(refusal.value))


@pytest.mark.parametrize(
    "rest",
    [
        "top@secret@127.0.0.1:1,127.0.0.1:2/db",
        "1/secret@127.0.0.1:1,127.0.0.1:2/db",
        "secret%zz@127.0.0.1:1,127.0.0.1:2/db",
        "secret%ff@127.0.0.1:1,127.0.0.1:2/db",
        "secret@127.0.0.1:1,127.0.0.1:port/db",
        "secret@127.0.0.1:1,[::1/db",
        "secret@127.0.0.1:1,127.0.0.1:2/db?unknown=1",
        "secret,127.0.0.1:2/db",
    ],
)
def test_a_bad_list_is_explained_and_not_repeated(open_registry, rest):
    url = f"postgresql://localhost:{rest}"  # A user name that is still loopback if it is taken for a host.
    with pytest.raises(InvalidOptionError, match="not understood") as refusal:
        open_registry(url)
    assert "secret" not in "".join(traceback.format_exception(refusal.value))


def test_one_host_takes_a_password_that_libpq_would_not(open_registry, postgres):
    plain = postgres.new_database()
    assert open_registry(plain.replace("mahal@", "mahal:a/b,c%@")).location == plain
