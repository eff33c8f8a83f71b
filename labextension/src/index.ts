import { jumpPlugin } from "./jump";
import { togglePlugin } from "./toggle";

export default [jumpPlugin, togglePlugin];
