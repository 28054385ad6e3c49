-- name: commands_of_execution
select * from commands where execution_id = :execution order by accepted_seq

-- name: commands_accepted
select * from commands where execution_id = :execution and state = 'accepted' order by accepted_seq

-- name: signal_oldest
select * from commands
where execution_id = :execution and state = 'accepted' and kind = 'signal' and target = :target
order by accepted_seq limit 1

-- name: steers_of_target
select body from commands
join contents on contents.execution_id = commands.execution_id and contents.seq = accepted_seq
where commands.execution_id = :execution and state = 'applied' and kind = 'steer' and target = :target
order by accepted_seq
