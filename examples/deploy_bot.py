"""A program that asks a person before it acts. Run it beside `interrupt-bridge up`, and answer
with `interrupt-bridge pending` and `interrupt-bridge answer`."""

import asyncio

from interrupt_bridge import Agent


async def main() -> None:
    async with Agent("deploy-bot") as agent, agent.turn(title="Release 1.4") as turn:
        decision = await turn.permission(
            "deploy", command="make deploy", input={"env": "prod"}, expires_in=600
        )
        if not decision.approved:
            print("Nobody answered" if decision.expired else "Rejected")
            return
        region = await turn.question("Which region?", ["eu", "us"])
        if region.answers:
            print(f"Deploying to {region.answers[0][0]!r}, as {region.answered_by!r} said")


asyncio.run(main())
