BEGIN TRANSACTION;
CREATE TABLE mahal_format (
	format INTEGER NOT NULL,
	PRIMARY KEY (format)
);
INSERT INTO "mahal_format" VALUES(1);
CREATE TABLE mahal_models (
	name TEXT NOT NULL,
	last_version BIGINT NOT NULL,
	newest BIGINT,
	revision BIGINT NOT NULL,
	PRIMARY KEY (name)
);
INSERT INTO "mahal_models" VALUES('pump',3,2,4);
CREATE TABLE mahal_versions (
	name TEXT NOT NULL,
	version BIGINT NOT NULL,
	summary TEXT NOT NULL,
	document BLOB NOT NULL,
	PRIMARY KEY (name, version)
);
INSERT INTO "mahal_versions" VALUES('pump',1,'{"name": "pump", "version": 1}',X'226122');
INSERT INTO "mahal_versions" VALUES('pump',2,'{"name": "pump", "version": 2}',X'226222');
CREATE TABLE mahal_writes (
	revision BIGINT NOT NULL,
	stamp TEXT NOT NULL,
	deleted_name TEXT,
	deleted_version BIGINT,
	PRIMARY KEY (revision)
);
INSERT INTO "mahal_writes" VALUES(0,'',NULL,NULL);
INSERT INTO "mahal_writes" VALUES(1,'c1171635a5cb579e',NULL,NULL);
INSERT INTO "mahal_writes" VALUES(2,'b3959b0cb33f5de7',NULL,NULL);
INSERT INTO "mahal_writes" VALUES(3,'3d85d3b995e0608e',NULL,NULL);
INSERT INTO "mahal_writes" VALUES(4,'ee4943295f985021','pump',3);
CREATE INDEX ix_mahal_models_revision ON mahal_models (revision);
COMMIT;
