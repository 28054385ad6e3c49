-- name: revisions_latest
select * from revisions

-- name: revision_is_latest
select 1 from revisions where program = :program and revision = :revision

-- name: revision_status_changes
select data, body from events left join contents using (execution_id, seq)
where execution_id = :execution and type = 'status_changed' order by seq

-- name: revision_note
select 1 from events where execution_id = :execution and type = :type and subject_id = :subject

-- The writes of a step by other revisions that a call could repeat: those in doubt, and those of the run's other lines.
-- name: revision_other_writes
select effects.* from executions join effects on effects.execution_id = executions.id
where conversation_id = :conversation and name in (select value from json_each(:names))
    and operation = 'mutation' and dispatches > 0 and effects.revision != :revision
    and (state = 'unknown' or effects.reason = 'reported' or unheard or (run_id = :run and executions.id != :execution))
