// The process that the native compiler starts, to run models.

import { answer } from "./requests.ts";
import { MessageReader } from "./wire.ts";

const socket = Number(process.argv[1]);
for (let request; (request = MessageReader.receive(socket)); ) (await answer(request)).send(socket);
