-- The declared experiment. The names of the plan's factors and outcomes are filled in before this runs.

CREATE VIEW trials AS
WITH RECURSIVE design AS (
    SELECT plan, [$factors]::VARCHAR[] AS factors FROM registration
), levels AS (
    SELECT place, factor, unnest(json_keys(coalesce(
        plan -> ('/factors/' || factor), plan -> if(factor = 'model', 'models', 'paraphrases')
    ))) AS level
    FROM (SELECT plan, unnest(factors) AS factor, generate_subscripts(factors, 1) AS place FROM design)
), items AS (
    SELECT as_text(data -> 'id') AS item, min(seq) AS position
    FROM events WHERE type = 'row.frozen' AND as_text(data -> 'table') = 'items' GROUP BY item
    UNION ALL
    SELECT 'item', 0 FROM design WHERE as_text(plan -> '$.items.file') IS NULL
), arms AS (
    SELECT arm.key AS item, arg_min(arm.value, seq) AS arm
    FROM (SELECT seq, data FROM events WHERE type = 'arms.assigned') AS logged, json_each(data -> 'arms') AS arm
    GROUP BY item
), conditions AS (
    -- Each item's conditions grow by one factor at a time. An item meets one level of a factor in `between`.
    SELECT item, position, arm, []::VARCHAR[] AS levels FROM items LEFT JOIN arms USING (item)
    UNION ALL
    SELECT DISTINCT item, position, arm, list_append(conditions.levels, if(assigned, as_text(arm -> factor), level))
    FROM conditions JOIN (
        SELECT levels.*, list_contains(plan ->> '$.between[*]', factor) AS assigned FROM levels, design
    ) ON place = len(conditions.levels) + 1
), planned AS (
    SELECT
        item, position, levels, repeat,
        array_to_string([item] || levels || [repeat::VARCHAR], '/') AS unit,
        coalesce(levels[list_position(factors, 'model')], if(list_contains(factors, 'model'), NULL, plan ->> '$.model.name')) AS model
    FROM conditions, design, (SELECT unnest(generate_series(1, as_integer(plan -> 'repeats'))) AS repeat FROM design)
    WHERE len(levels) = len(factors)
), orders AS (
    SELECT as_text(data -> '_unit') AS unit, arg_min(as_list(data -> 'order'), seq) AS places
    FROM events WHERE type = 'options.drawn' GROUP BY unit
), named_orders AS (
    SELECT unit, [names[as_integer(place) + 1] FOR place IN places] AS option_order
    FROM orders, (SELECT json_keys(plan -> 'options') AS names FROM design)
)
SELECT
    item, repeat, model, $columns
    CASE
        WHEN units.status = 'finished' THEN as_text(result -> 'status')
        WHEN cause = 'refusal' THEN 'refused'
        WHEN cause = 'content_filter' THEN 'blocked'
        WHEN units.status = 'dropped' THEN 'dropped'
        ELSE 'pending'
    END AS status,
    option_order,
    unit,
    units.seq
FROM planned LEFT JOIN units USING (unit) LEFT JOIN named_orders USING (unit)
ORDER BY planned.position, planned.levels, planned.repeat;

COMMENT ON VIEW trials IS 'A planned trial, with a further column for each factor and each outcome.';
COMMENT ON COLUMN trials.item IS 'The item''s id. It is item if the plan has no table of items.';
COMMENT ON COLUMN trials.repeat IS 'Which repeat of this item and condition it is, from 1.';
COMMENT ON COLUMN trials.model IS 'The model''s short name in [models], or else the name in [model].';
$comments
COMMENT ON COLUMN trials.status IS
    'scored (every outcome has a value), unreadable, cut, refused, blocked, dropped by hand, or still pending.';
COMMENT ON COLUMN trials.option_order IS 'The names of the answer options as shown. NULL unless they were shuffled.';
COMMENT ON COLUMN trials.unit IS 'The trial''s name, as in model_calls and for `studyledger show`.';
COMMENT ON COLUMN trials.seq IS 'The event that gave it this status. NULL if it has not started.';
