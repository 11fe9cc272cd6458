-- The fleet's history, format 1. Times are seconds since 1970, UTC. An `hour` is such a time divided by 3600.
BEGIN;

CREATE TABLE fleet (client_id TEXT NOT NULL);
INSERT INTO fleet VALUES ('uatr' || lower(hex(randomblob(6))));

-- The last five columns hold the node's latest message of each type, as that message was sent.
CREATE TABLE nodes (
    node TEXT PRIMARY KEY,
    seen REAL NOT NULL,
    clock_error_s REAL NOT NULL DEFAULT 0,
    status BLOB, health BLOB, window BLOB, summary BLOB, model BLOB
);

-- A mark is the highest `seq` that has arrived of one type of message. A node sends each type in order, so a message
-- at or below the mark is a duplicate.
CREATE TABLE marks (node TEXT, boot TEXT, type TEXT, seq INTEGER NOT NULL, PRIMARY KEY (node, boot, type)) WITHOUT ROWID;

-- This table holds the running totals from the latest health message of each boot (one run of a node's daemon).
CREATE TABLE totals (
    node TEXT, boot TEXT, uptime_s REAL, heard_s REAL, fault_s REAL, lost_s REAL, PRIMARY KEY (node, boot)
) WITHOUT ROWID;

CREATE TABLE passages (
    node TEXT, id TEXT, time REAL NOT NULL, duration_s REAL, label TEXT, ended INTEGER, message BLOB, UNIQUE (node, id)
);
CREATE INDEX passages_by_time ON passages (time, label, duration_s);
CREATE INDEX passages_by_node ON passages (node, time, label, duration_s);

-- The triggers below keep these hourly counts, so that a month of a large fleet is drawn from a few thousand rows.
CREATE TABLE passage_hours (hour INTEGER, label TEXT, count INTEGER, PRIMARY KEY (hour, label)) WITHOUT ROWID;
CREATE TRIGGER passage_added AFTER INSERT ON passages BEGIN
    INSERT INTO passage_hours VALUES (CAST(new.time / 3600 AS INTEGER), new.label, 1) ON CONFLICT DO UPDATE SET count = count + 1;
END;
CREATE TRIGGER passage_changed AFTER UPDATE ON passages BEGIN
    UPDATE passage_hours SET count = count - 1 WHERE hour = CAST(old.time / 3600 AS INTEGER) AND label = old.label;
    INSERT INTO passage_hours VALUES (CAST(new.time / 3600 AS INTEGER), new.label, 1) ON CONFLICT DO UPDATE SET count = count + 1;
END;

-- This table counts only ended passages, whose label is final, so that the counts never fall.
CREATE TABLE passage_totals (node TEXT, label TEXT, count INTEGER, PRIMARY KEY (node, label)) WITHOUT ROWID;

-- `latency_ms` and `energy_uwh` are sums over the windows that the row counts.
CREATE TABLE window_hours (
    node TEXT, hour INTEGER, label TEXT, count INTEGER, latency_ms REAL, energy_uwh REAL, PRIMARY KEY (node, hour, label)
) WITHOUT ROWID;

-- Each level is a sum of medians in dB, weighted by seconds that add up to `level_s`.
-- `unit` is '' in a row that has no levels.
CREATE TABLE audio_hours (
    node TEXT, hour INTEGER, model TEXT, unit TEXT,
    heard_s REAL, fault_s REAL, lost_s REAL, level_s REAL, broadband REAL, band_63 REAL, band_125 REAL,
    PRIMARY KEY (node, hour, model, unit)
) WITHOUT ROWID;

PRAGMA user_version = 1;
COMMIT;
