-- Format 3, as changes to format 2. `audio_hours` and `window_hours` are no longer written, and cover what came before.
BEGIN;

DROP TABLE totals;

-- The record of the sound, by the UTC day. `calibration` is JSON, and `bands` the count of a row's levels.
-- The record runs from `first` to `last`. `rows` are packed as in a summary, and `quarters` holds their `Totals`.
CREATE TABLE record_days (
    node TEXT, day INTEGER, model TEXT, calibration TEXT, bands INTEGER, is_synced INTEGER, first REAL, last REAL,
    quarters BLOB, rows BLOB, UNIQUE (node, day, model, calibration, bands, is_synced)
);
CREATE TABLE calibrations (node TEXT, boot TEXT, calibration TEXT, PRIMARY KEY (node, boot)) WITHOUT ROWID;

-- These two do for summaries what `boots` and `missing` do for passages.
CREATE TABLE summary_boots (node TEXT, boot TEXT, first INTEGER, last INTEGER, time REAL, PRIMARY KEY (node, boot)) WITHOUT ROWID;
CREATE TABLE missing_summaries (node TEXT, id TEXT, time REAL, asks INTEGER, due REAL, PRIMARY KEY (node, id)) WITHOUT ROWID;

PRAGMA user_version = 3;
COMMIT;
