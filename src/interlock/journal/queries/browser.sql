-- name: browser_takeover_settled_at
select max(waits.settled_at) from executions
join waits on waits.execution_id = executions.id
join effects on effects.id = waits.effect_id
where executions.conversation_id = :conversation and waits.kind = 'takeover'
    and waits.state in ('answered', 'rejected') and effects.name = 'browser_takeover'

-- name: attachments_by_id_or_name
select * from attachments where conversation_id = :conversation and (id = :wanted or name = :wanted) limit 2
