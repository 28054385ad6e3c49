-- What a caller has access to. `Access.scope` gives the parameters; the owner's tenant is null.

-- name: is_accessible
conversations.tenant = :tenant and (
    conversations.principal = :member or :member is null
    or exists (select 1 from shares where shares.conversation_id = conversations.id and shares.principal = :member)
)

-- name: conversation_accessible
select 1 from conversations where id = :conversation and {is_accessible}

-- A condition on a row of `executions`.
-- name: accessible
(
    cast(:tenant as text) is null
    or exists (select 1 from conversations where conversations.id = executions.conversation_id and {is_accessible})
)

-- name: of_accessible_execution
(
    cast(:tenant as text) is null
    or exists (select 1 from executions where executions.id = execution_id and {accessible})
)

-- name: accessible_executions_by_prefix
select * from executions where id >= :low and id < :high and {accessible} order by id limit 5

-- name: accessible_waits_by_prefix
select * from waits where id >= :low and id < :high and {of_accessible_execution} order by id limit 5

-- name: accessible_effects_by_prefix
select * from effects where id >= :low and id < :high and {of_accessible_execution} order by id limit 5

-- name: accessible_among
select id from conversations where id in (select value from json_each(:conversations)) and {is_accessible}

-- name: accessible_latest_chat
select conversation_id from executions
where substr(conversation_id, case tenant when 'default' then 1 else length(tenant) + 3 end, 5) = 'chat-'
    and parent_id is null and program in (:agent, :forced_call)
    and {accessible} and (principal = :principal or :tenant is null)
    and not exists (select 1 from erasures where erasures.conversation_id = executions.conversation_id)
order by created_at desc limit 1
