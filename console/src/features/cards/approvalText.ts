import { defineText } from "@/i18n/text";

const quoted = (names: string[], between: string) => names.map((name) => `“${name}”`).join(between);

export const useApprovalText = defineText({
  en: {
    asksBecause: {
      mutation: "It needs approval because it changes something outside.",
      high_risk: "It needs approval because it is marked high risk.",
      requires_confirmation: "Its contract requires a confirmation every time.",
      requires_human: "A person has to do this, and then give its result.",
    },
    rulesAsk: (rules: string[]) =>
      rules.length > 1
        ? `The rules ${quoted(rules, ", ")} ask for approval.`
        : `The rule ${quoted(rules, "")} asks for approval.`,
    duplicate: "Likely duplicate.",
    duplicateWhy: "An identical call may have happened already. Approving could do it twice.",
    earlierCall: "Earlier call",
    tainted: "Untrusted input.",
    taintedWhy: (name: string) =>
      `This conversation holds content from ${name}, which others can write. It may have led to this call.`,
    edit: "Edit arguments",
    arguments: "Arguments",
    keepAll: (names: string) => `An edit changes arguments and removes none. Missing: ${names}.`,
    comment: "Comment",
    commentWhy: "It is recorded with your decision, and an agent is told of it.",
    grant: "Allow later calls",
    scope: "Also allow later calls in",
    lasts: "For",
    noEnd: "No time limit",
    onlyWhen: "Only when",
    onlyWhenHow: "A CEL condition on the arguments. Optional.",
    covers: {
      execution: (name: string, narrowed: boolean) =>
        `This execution may call ${name} ${narrowed ? "under this condition" : "with any arguments"} without asking. You can revoke that under Grants.`,
      conversation: (name: string, narrowed: boolean) =>
        `Any run in this conversation may call ${name} ${narrowed ? "under this condition" : "with any arguments"} without asking, those that wait now included. You can revoke that under Grants.`,
    },
    approveAndGrant: (edited: boolean): string => (edited ? "Approve with changes, and grant" : "Approve and grant"),
  },
  zh: {
    asksBecause: {
      mutation: "此调用会改动外部系统，因此需要审批。",
      high_risk: "此调用被标记为高风险，因此需要审批。",
      requires_confirmation: "其契约要求每次调用都经过确认。",
      requires_human: "此操作必须由人完成，之后填写结果。",
    },
    rulesAsk: (rules) => `规则${quoted(rules, "、")}要求审批。`,
    duplicate: "疑似重复。",
    duplicateWhy: "完全相同的调用可能已经发生，批准后可能会执行两次。",
    earlierCall: "之前的调用",
    tainted: "含不可信输入。",
    taintedWhy: (name) => `本对话含有来自 ${name} 的内容，这些内容可由他人编写，可能诱发了这次调用。`,
    edit: "修改参数",
    arguments: "参数",
    keepAll: (names) => `只能修改参数，不能删除。缺少：${names}。`,
    comment: "备注",
    commentWhy: "会随你的决定一起记录，并告知智能体。",
    grant: "允许后续调用",
    scope: "同时允许后续调用，范围",
    lasts: "有效期",
    noEnd: "不限时",
    onlyWhen: "仅当",
    onlyWhenHow: "关于参数的 CEL 条件，可不填。",
    covers: {
      execution: (name, narrowed) =>
        `本次执行可${narrowed ? "在满足此条件时" : "以任意参数"}调用 ${name}，不再询问。可在“授权”页面撤销。`,
      conversation: (name, narrowed) =>
        `本对话中的任何运行都可${narrowed ? "在满足此条件时" : "以任意参数"}调用 ${name}，不再询问，包括正在等待的调用。可在“授权”页面撤销。`,
    },
    approveAndGrant: (edited) => (edited ? "修改后批准并授权" : "批准并授权"),
  },
});
