-- name: event_subjects_after
select distinct subject_id from events where execution_id = :execution and seq > :seq and subject_id is not null

-- name: event_stands
select 1 from events where execution_id = :id and seq = :seq and mac = :mac

-- name: content
select body from contents where execution_id = :execution and seq = :seq

-- name: contents_of_outcomes
select contents.seq, body from effects
join contents on contents.execution_id = effects.execution_id and contents.seq = effects.report_seq
where effects.execution_id = :execution and outcome_seq is not null

-- name: events_page
select * from events where execution_id = :execution and seq > :seq order by seq limit :limit
