/* Commands that are refused for what they would do, and those that wait for a person's decision. */
#pragma once

#include "alcove/risk/risk.h"
#include "alcove/service/runs/run.h"
#include "alcove/service/tenancy/conversation.h"

extern const struct field approval_fields[], approval_decision_fields[];

/* Its reasons are masked with the run's mask, as that is now. */
void approval_classify(const struct run *run, const struct run_plan *plan,
                       struct risk_report *report);
/* Where commands need approval, a shell that asks for none is only for the approver. */
int approval_check_shell(const struct config *config, const struct caller *caller,
                         const struct conversation *conversation, struct error *err);
/* Fails with `command_refused` for what no decision can allow. `conversation` may be 0. */
int approval_screen(struct db *db, int64_t conversation, const struct risk_report *report,
                    struct error *err);
bool approval_is_needed(const struct config *config, const struct risk_report *report);
/* Where it is needed and nobody can be asked. Gives -1. */
int approval_refuse_unasked(const struct risk_report *report, struct error *err);

/* What its card is to show. Masking that can be slow, so hold no transaction. */
json_t *approval_make_card(struct run *run, const struct run_plan *plan,
                           const struct risk_report *report);
/* Before the run is registered: makes it wait. */
void approval_ask(struct run *run, const struct config *config, const json_t *card);
/* Waits for the decision. Gives RUN_RUNNING if it was approved, or else how the run ends. */
enum run_status approval_await(struct run *run);
/* Returns once the run has started or ended. `conversation` is its row. */
int approval_decide(struct run *run, const struct caller *caller,
                    const struct conversation *conversation, bool approve, struct error *err);
