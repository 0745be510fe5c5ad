"""The tables, and the number of their format."""

from sqlalchemy import (
    BigInteger,
    Column,
    Connection,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    insert,
    inspect,
    select,
)

from mahal.errors import StorageError

FORMAT = 1
MAX_VERSION = 2**63 - 1
MAX_NAME_LENGTH = 255

# PostgreSQL sorts by locale unless told otherwise; "C" is the byte order that SQLite uses.
_NAME = Text().with_variant(Text(collation="C"), "postgresql")
_metadata = MetaData()

formats = Table(
    "mahal_format",
    _metadata,
    Column("format", Integer, primary_key=True, autoincrement=False),
)

# A deleted model keeps its row, so that its version numbers are never given out again.
models = Table(
    "mahal_models",
    _metadata,
    Column("name", _NAME, primary_key=True),
    Column("last_version", BigInteger, nullable=False),
    Column("newest", BigInteger),
    Column("revision", BigInteger, nullable=False, index=True),  # of the model's latest write
)

versions = Table(
    "mahal_versions",
    _metadata,
    Column("name", _NAME, primary_key=True),
    Column("version", BigInteger, primary_key=True),
    Column("summary", Text, nullable=False),
    Column("document", LargeBinary, nullable=False),
)

# The latest writes, which other processes follow. The name sorts last, so pg_restore fills this table last.
writes = Table(
    "mahal_writes",
    _metadata,
    Column("revision", BigInteger, primary_key=True, autoincrement=False),
    Column("stamp", Text, nullable=False),  # random: a restored database counts the same revisions again
    Column("deleted_name", _NAME),
    Column("deleted_version", BigInteger),  # null when the whole model went
)


def is_storable(name: str) -> bool:
    """Whether both databases can hold this name. NUL and lone surrogates are not printable."""
    return 0 < len(name) <= MAX_NAME_LENGTH and name.isprintable()


def exists(connection: Connection) -> bool:
    return inspect(connection).has_table(formats.name)


def create(connection: Connection) -> None:
    _metadata.create_all(connection)
    connection.execute(insert(formats).values(format=FORMAT))
    connection.execute(insert(writes).values(revision=0, stamp=""))


def check_format(connection: Connection) -> None:
    found = connection.execute(select(formats.c.format)).scalar_one()
    if found != FORMAT:
        raise StorageError(
            f"The database has format {found}, and this release knows only format {FORMAT}. "
            "Upgrade mahalanobis-service, or use another database."
        )
