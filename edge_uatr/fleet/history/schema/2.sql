-- Format 2, as changes to format 1. A new history is made by running both.
BEGIN;

-- When its status arrived, and when the operator retired it.
ALTER TABLE nodes ADD COLUMN status_at REAL NOT NULL DEFAULT 0;
ALTER TABLE nodes ADD COLUMN retired REAL;

-- Whether it has ever said how many passages it had sent.
ALTER TABLE nodes ADD COLUMN has_counted INTEGER NOT NULL DEFAULT 0;

-- Where each node has been. A row without a position begins a time in which it was moved.
CREATE TABLE positions (node TEXT, since REAL, latitude REAL, longitude REAL, PRIMARY KEY (node, since)) WITHOUT ROWID;
INSERT INTO positions SELECT node, 0, json_extract(text, '$.position.latitude') AS latitude, json_extract(text, '$.position.longitude')
FROM (SELECT node, CAST(status AS TEXT) AS text FROM nodes WHERE json_valid(CAST(status AS TEXT))) WHERE latitude IS NOT NULL;

-- A bit for each `seq` that has arrived, in blocks of 1024. `marks` is no longer written, and covers what came before.
CREATE TABLE arrivals (node TEXT, boot TEXT, block INTEGER, bits BLOB, PRIMARY KEY (node, boot, block)) WITHOUT ROWID;

-- The time of the health that the totals are from.
ALTER TABLE totals ADD COLUMN time REAL;
-- The part of `heard_s` that was dated by a clock which was not synchronised.
ALTER TABLE audio_hours ADD COLUMN unsynced_s REAL NOT NULL DEFAULT 0;

-- The latest readings in each hour.
CREATE TABLE supply_hours (
    node TEXT, hour INTEGER, volts REAL, charge_percent REAL, used_wh REAL, PRIMARY KEY (node, hour)
) WITHOUT ROWID;

-- A passage whose label is '' was the site's own sound. `ais` is matched, none or unknown.
ALTER TABLE passages ADD COLUMN ais TEXT NOT NULL DEFAULT 'unknown';
ALTER TABLE passages ADD COLUMN mmsi INTEGER;
ALTER TABLE passages ADD COLUMN verdict TEXT;
DROP INDEX passages_by_time;
DROP INDEX passages_by_node;
CREATE INDEX passages_by_time ON passages (time, label, ais, duration_s);
CREATE INDEX passages_by_node ON passages (node, time, label, ais, duration_s);
CREATE INDEX judged_passages ON passages (verdict, time) WHERE verdict IS NOT NULL;
CREATE INDEX open_passages ON passages (time) WHERE NOT ended;
DROP TRIGGER passage_changed;
CREATE TRIGGER passage_changed AFTER UPDATE OF time, label ON passages BEGIN
    UPDATE passage_hours SET count = count - 1 WHERE hour = CAST(old.time / 3600 AS INTEGER) AND label = old.label;
    INSERT INTO passage_hours VALUES (CAST(new.time / 3600 AS INTEGER), new.label, 1) ON CONFLICT DO UPDATE SET count = count + 1;
END;

-- A boot numbers its passages from 1. Those after `first`, up to `last`, are known to have ended, by `time`.
CREATE TABLE boots (node TEXT, boot TEXT, first INTEGER, last INTEGER, time REAL, PRIMARY KEY (node, boot)) WITHOUT ROWID;
INSERT INTO boots SELECT node, boot, max(number), max(number), max(time) FROM (
    SELECT node, substr(id, 1, instr(id, '-') - 1) AS boot, CAST(substr(id, instr(id, '-') + 1) AS INTEGER) - (NOT ended) AS number, time
    FROM passages
) GROUP BY node, boot;

-- Passages whose `end` has not arrived. The time is a guess. `due` is when to ask the node again.
CREATE TABLE missing (node TEXT, id TEXT, time REAL, asks INTEGER, due REAL, PRIMARY KEY (node, id)) WITHOUT ROWID;

CREATE TABLE pictures (node TEXT, id TEXT, message BLOB, UNIQUE (node, id));

-- A clip's parts wait here until all have come.
CREATE TABLE clip_parts (node TEXT, name TEXT, part INTEGER, arrived REAL, data BLOB, UNIQUE (node, name, part));
-- `ais_label` is what AIS alone says that it holds, by the rule of `edge-uatr label`. `heard_as` is the node's label.
CREATE TABLE clips (
    node TEXT, name TEXT, time REAL, duration_s REAL, passage TEXT, heard_as TEXT, is_synced INTEGER, size INTEGER,
    ais_label TEXT, mmsi INTEGER, range_km REAL, knots REAL, UNIQUE (node, name)
);
CREATE INDEX clips_by_passage ON clips (node, passage);
CREATE INDEX clips_by_time ON clips (time);
CREATE TABLE clip_files (node TEXT, name TEXT, flac BLOB, UNIQUE (node, name));

-- For a passage: the ship that it was, and the ranges of the nearest ships, as JSON.
CREATE TABLE matches (node TEXT, id TEXT, label TEXT, range_km REAL, details BLOB, UNIQUE (node, id));
-- Each time that an AIS ship under way came within 2 km of a node, heard or not.
CREATE TABLE approaches (
    node TEXT, time REAL, mmsi INTEGER, label TEXT, range_km REAL, PRIMARY KEY (node, time, mmsi)
) WITHOUT ROWID;

-- Each is made once, by its key. `path` is that of its page.
CREATE TABLE alerts (id INTEGER PRIMARY KEY AUTOINCREMENT, key TEXT UNIQUE, time REAL, title TEXT, body TEXT, path TEXT);
-- The last alert that each destination has had. It is known by a hash of its URL.
CREATE TABLE destinations (hash TEXT PRIMARY KEY, last INTEGER) WITHOUT ROWID;
-- The problems of which the operator has last been told.
CREATE TABLE told (node TEXT PRIMARY KEY, problems TEXT) WITHOUT ROWID;

-- What the operator should know of the history itself.
CREATE TABLE notices (time REAL, text TEXT);

PRAGMA user_version = 2;
COMMIT;
