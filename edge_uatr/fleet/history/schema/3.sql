-- This script changes a history of format 2 into format 3.
-- From this format on, `audio_hours` and `window_hours` are only read, for the hours that earlier formats stored.
BEGIN;

DROP TABLE totals;

-- `has_hole` is 1 if the history was restored from a backup or salvaged, and so may have lost all trace of some node.
ALTER TABLE fleet ADD COLUMN has_hole INTEGER NOT NULL DEFAULT 0;

-- This table holds each node's record of the sound, by the UTC day. `calibration` is JSON, and `bands` is the number
-- of levels in each of the record's rows.
-- The day's record runs from `first` to `last`. `rows` is packed as in a summary message, and `quarters` holds the
-- rows' `Totals` for each quarter of an hour.
CREATE TABLE record_days (
    node TEXT, day INTEGER, model TEXT, calibration TEXT, bands INTEGER, is_synced INTEGER, first REAL, last REAL,
    quarters BLOB, rows BLOB, UNIQUE (node, day, model, calibration, bands, is_synced)
);
CREATE TABLE calibrations (node TEXT, boot TEXT, calibration TEXT, PRIMARY KEY (node, boot)) WITHOUT ROWID;

-- These two tables do for summaries what `boots` and `missing` do for passages.
CREATE TABLE summary_boots (node TEXT, boot TEXT, first INTEGER, last INTEGER, time REAL, PRIMARY KEY (node, boot)) WITHOUT ROWID;
CREATE TABLE missing_summaries (node TEXT, id TEXT, time REAL, asks INTEGER, due REAL, PRIMARY KEY (node, id)) WITHOUT ROWID;

-- `content` holds the AIS evidence on which a passage's match or a clip's label rests.
-- `subject` is the passage's id or the clip's name.
CREATE TABLE ais_evidence (node TEXT, subject TEXT, content BLOB, UNIQUE (node, subject));
-- Each row is a span of time in which a node has passages or clips that have yet to be checked against AIS.
CREATE TABLE unchecked (node TEXT, start REAL, end REAL);

-- `positions` has a row for each boot that has reported its position, or has reported that it has no position.
ALTER TABLE positions ADD COLUMN boot TEXT;

-- Alerts of a lower rank are sent first.
ALTER TABLE alerts ADD COLUMN rank INTEGER NOT NULL DEFAULT 3;
-- This table lists the alerts that a destination has yet to accept, although their ids are not above its `last`.
CREATE TABLE undelivered (destination TEXT, alert INTEGER, PRIMARY KEY (destination, alert)) WITHOUT ROWID;

-- `judged` is when the operator last gave the passage a verdict, or took the verdict back.
ALTER TABLE passages ADD COLUMN judged REAL;
CREATE INDEX lately_judged ON passages (judged) WHERE judged IS NOT NULL;
-- This table lists every label that has been given as a verdict. The labels stay in the order of first use, so that
-- each keeps its keyboard shortcut on the passage's page.
CREATE TABLE verdict_labels (label TEXT UNIQUE);
INSERT INTO verdict_labels SELECT verdict FROM passages WHERE verdict IS NOT NULL GROUP BY 1 ORDER BY min(rowid);

-- `words` is a sentence about the ship types that AIS and verdicts have shown the model to name wrongly at the node.
CREATE TABLE wrong_types (node TEXT, model TEXT, words TEXT, PRIMARY KEY (node, model)) WITHOUT ROWID;
-- This table lists the nodes whose rows in `wrong_types` have to be worked out again.
CREATE TABLE unscored (node TEXT PRIMARY KEY) WITHOUT ROWID;
INSERT INTO unscored SELECT node FROM nodes;
CREATE TRIGGER truth_changed AFTER UPDATE OF ais, mmsi, verdict ON passages BEGIN
    INSERT OR IGNORE INTO unscored VALUES (new.node);
END;

-- `is_imported` marks a node that is known only from imported recordings, and a passage found in imported recordings.
ALTER TABLE nodes ADD COLUMN is_imported INTEGER NOT NULL DEFAULT 0;
ALTER TABLE passages ADD COLUMN is_imported INTEGER NOT NULL DEFAULT 0;
-- Each row is a span of a node's record that was imported. If the node itself later sends its record of that span,
-- the time is not counted again.
CREATE TABLE imported (node TEXT, start REAL, end REAL, UNIQUE (node, end, start));

PRAGMA user_version = 3;
COMMIT;
