"""Define the database's tables, and upgrade a database to the present format."""

from sqlalchemy import (
    BigInteger,
    Column,
    Connection,
    Double,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    insert,
    inspect,
    select,
    update,
)

from mahal.errors import StorageError

FORMAT = FIRST_WITH_EPISODES = 3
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

# Since format 2. There is no foreign key, as it would stop pg_restore from putting back a dump of format 1.
streams = Table(
    "mahal_streams",
    _metadata,
    Column("model", _NAME, primary_key=True),
    Column("name", _NAME, primary_key=True),
    Column("used_at", Double, nullable=False, index=True),  # Unix time
    Column("state", LargeBinary, nullable=False),
)

# Since format 3: the open episodes of streams, as JSON. As a column after `state`, SQLite would read all of that first.
episodes = Table(
    "mahal_episodes",
    _metadata,
    Column("model", _NAME, primary_key=True),
    Column("name", _NAME, primary_key=True),
    Column("episode", Text, nullable=False),
)

WITH_EPISODES = streams.outerjoin(episodes, (streams.c.model == episodes.c.model) & (streams.c.name == episodes.c.name))

# Since format 2, and likewise with no foreign key.
aliases = Table(
    "mahal_aliases",
    _metadata,
    Column("name", _NAME, primary_key=True),
    Column("alias", _NAME, primary_key=True),
    Column("version", BigInteger, nullable=False),
)

# The latest writes, which other processes follow. The name sorts last, so pg_restore fills this table last.
writes = Table(
    "mahal_writes",
    _metadata,
    Column("revision", BigInteger, primary_key=True, autoincrement=False),
    Column("stamp", Text, nullable=False),  # random: a restored database counts the same revisions again
    Column("deleted_name", _NAME),
    Column("deleted_version", BigInteger),  # null when several went
)


def is_storable(name: str) -> bool:
    """Return whether both databases can hold this name. NUL and lone surrogates are not printable."""
    return 0 < len(name) <= MAX_NAME_LENGTH and name.isprintable()


def upgrade(connection: Connection) -> int:
    """Add the tables that are missing, to an empty database or an older one. Return the format that it had.

    Both databases create tables within the transaction, so a kill leaves none, and a second process finds them all.
    """
    is_empty = not inspect(connection).has_table(formats.name)
    if not is_empty:
        check_format(connection)
    _metadata.create_all(connection)
    if is_empty:
        connection.execute(insert(formats).values(format=FORMAT))
        connection.execute(insert(writes).values(revision=0, stamp=""))
    found = format_of(connection)
    if found < FORMAT:
        connection.execute(update(formats).values(format=FORMAT))
    return found


def format_of(connection: Connection) -> int:
    """Return the number of the database's format."""
    return int(connection.execute(select(formats.c.format)).scalar_one())


def check_format(connection: Connection) -> None:
    """Raise if a later release has upgraded the database."""
    found = format_of(connection)
    if found > FORMAT:
        raise StorageError(
            f"The database has format {found}, and this release knows only formats up to {FORMAT}. "
            "Upgrade mahalanobis-service, or use another database."
        )
