-- This script changes a history of format 1 into format 2. A new history is made by running all the scripts in order.
BEGIN;

-- `status_at` is when the node's latest status arrived, and `retired` is when the operator retired the node.
ALTER TABLE nodes ADD COLUMN status_at REAL NOT NULL DEFAULT 0;
ALTER TABLE nodes ADD COLUMN retired REAL;

-- `has_counted` is 1 once the node has reported how many passages it has sent.
ALTER TABLE nodes ADD COLUMN has_counted INTEGER NOT NULL DEFAULT 0;

-- Each row gives a node's position from the time `since` on. A row without coordinates begins a time in which the
-- position is not known, as while the node was being moved.
CREATE TABLE positions (node TEXT, since REAL, latitude REAL, longitude REAL, PRIMARY KEY (node, since)) WITHOUT ROWID;
INSERT INTO positions SELECT node, 0, json_extract(text, '$.position.latitude') AS latitude, json_extract(text, '$.position.longitude')
FROM (SELECT node, CAST(status AS TEXT) AS text FROM nodes WHERE json_valid(CAST(status AS TEXT))) WHERE latitude IS NOT NULL;

-- `bits` has one bit for each `seq` in a block of 1024, which is set once that message has arrived.
-- From this format on, `marks` is only read, for the messages that arrived under format 1.
CREATE TABLE arrivals (node TEXT, boot TEXT, block INTEGER, bits BLOB, PRIMARY KEY (node, boot, block)) WITHOUT ROWID;

-- `time` is the time of the health message that the totals came from.
ALTER TABLE totals ADD COLUMN time REAL;
-- `unsynced_s` is the part of `heard_s` that was dated by a clock which was not synchronised.
ALTER TABLE audio_hours ADD COLUMN unsynced_s REAL NOT NULL DEFAULT 0;

-- Each row holds the last readings of a node's power supply in one hour.
CREATE TABLE supply_hours (
    node TEXT, hour INTEGER, volts REAL, charge_percent REAL, used_wh REAL, PRIMARY KEY (node, hour)
) WITHOUT ROWID;

-- A passage whose label is '' was the site's own sound, and not a ship. `ais` is 'matched', 'none' or 'unknown'.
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

-- Each boot (one run of a node's daemon) numbers its passages from 1. The passages with numbers above `first`, up to
-- `last`, are known to have ended by `time`.
CREATE TABLE boots (node TEXT, boot TEXT, first INTEGER, last INTEGER, time REAL, PRIMARY KEY (node, boot)) WITHOUT ROWID;
INSERT INTO boots SELECT node, boot, max(number), max(number), max(time) FROM (
    SELECT node, substr(id, 1, instr(id, '-') - 1) AS boot, CAST(substr(id, instr(id, '-') + 1) AS INTEGER) - (NOT ended) AS number, time
    FROM passages
) GROUP BY node, boot;

-- This table lists the passages whose `end` message has not arrived. `time` is a guess at when the passage happened,
-- `asks` is how often the node has been asked for the message, and `due` is when to ask again.
CREATE TABLE missing (node TEXT, id TEXT, time REAL, asks INTEGER, due REAL, PRIMARY KEY (node, id)) WITHOUT ROWID;

CREATE TABLE pictures (node TEXT, id TEXT, message BLOB, UNIQUE (node, id));

-- A clip's parts wait here until all have come.
CREATE TABLE clip_parts (node TEXT, name TEXT, part INTEGER, arrived REAL, data BLOB, UNIQUE (node, name, part));
-- `ais_label` is the label that AIS alone gives the clip, by the rule of `edge-uatr label`.
-- `heard_as` is the label that the node gave the clip.
CREATE TABLE clips (
    node TEXT, name TEXT, time REAL, duration_s REAL, passage TEXT, heard_as TEXT, is_synced INTEGER, size INTEGER,
    ais_label TEXT, mmsi INTEGER, range_km REAL, knots REAL, UNIQUE (node, name)
);
CREATE INDEX clips_by_passage ON clips (node, passage);
CREATE INDEX clips_by_time ON clips (time);
CREATE TABLE clip_files (node TEXT, name TEXT, flac BLOB, UNIQUE (node, name));

-- Each row holds a passage's AIS match. `details` is JSON with the matched ship and the ranges of the nearest ships.
CREATE TABLE matches (node TEXT, id TEXT, label TEXT, range_km REAL, details BLOB, UNIQUE (node, id));
-- A row is added each time that an AIS ship under way comes within 2 km of a node, whether the node hears it or not.
CREATE TABLE approaches (
    node TEXT, time REAL, mmsi INTEGER, label TEXT, range_km REAL, PRIMARY KEY (node, time, mmsi)
) WITHOUT ROWID;

-- The unique `key` keeps an alert from being made twice. `path` is the address of the page that the alert links to.
CREATE TABLE alerts (id INTEGER PRIMARY KEY AUTOINCREMENT, key TEXT UNIQUE, time REAL, title TEXT, body TEXT, path TEXT);
-- `last` is the id of the last alert that the destination has had. A destination is identified by a hash of its URL.
CREATE TABLE destinations (hash TEXT PRIMARY KEY, last INTEGER) WITHOUT ROWID;
-- Each row holds a node's problems as the operator was last told them.
CREATE TABLE told (node TEXT PRIMARY KEY, problems TEXT) WITHOUT ROWID;

-- A notice tells the operator something about the history itself, for example that it was damaged.
CREATE TABLE notices (time REAL, text TEXT);

PRAGMA user_version = 2;
COMMIT;
