<mujoco model="wheeled_arm">
  <compiler angle="radian"/>
  <!-- An elliptic cone with stiff friction keeps the cube from creeping out of the fingers. -->
  <option timestep="0.005" integrator="implicitfast" cone="elliptic" impratio="10">
    <flag island="disable"/>
  </option>
  <default>
    <!-- The robot collides with everything but itself. -->
    <geom conaffinity="0" rgba="0.7 0.72 0.75 1"/>
    <default class="scenery">
      <geom conaffinity="1" rgba="0.45 0.5 0.6 1"/>
    </default>
    <default class="arm">
      <geom type="capsule" size="0.03" density="400"/>
      <joint axis="0 1 0" armature="0.5"/>
      <position kp="1500" dampratio="1" forcerange="-80 80"/>
    </default>
    <default class="finger">
      <geom type="box" size="0.012 0.004 0.025" condim="4" friction="1.5 0.02" solref="0.01 1"
            rgba="0.2 0.2 0.2 1"/>
      <joint type="slide" range="0 0.04" armature="1"/>
      <position kp="1000" dampratio="1" forcerange="-15 15"/>
    </default>
    <default class="wheel">
      <geom size="0.1" mass="1" rgba="0.2 0.2 0.2 1"/>
      <joint axis="0 1 0" armature="0.05"/>
      <velocity kv="10" forcerange="-8 8"/>
    </default>
  </default>
  <worldbody>
    <geom class="scenery" type="plane" size="0 0 1" rgba="0.85 0.87 0.9 1"/>
    <geom class="scenery" name="first_table" type="box" pos="0 -0.2 0.2" size="0.2 0.2 0.2"/>
    <geom class="scenery" name="second_table" type="box" pos="0 2 0.2" size="0.2 0.2 0.2"/>
    <body name="base" pos="-1.5 -0.2 0.1">
      <freejoint/>
      <geom type="box" pos="0 0 0.03" size="0.22 0.15 0.06" mass="30"/>
      <!-- Casters without friction, a hair above the floor so that the wheels carry the weight. -->
      <geom size="0.03" pos="0.2 0 -0.069" condim="1" priority="1"/>
      <geom size="0.03" pos="-0.2 0 -0.069" condim="1" priority="1"/>
      <geom type="capsule" fromto="0 0 0.1 0 0 0.6" size="0.04" mass="1"/>
      <body name="left_wheel" pos="0 0.22 0" childclass="wheel">
        <joint name="left_wheel"/>
        <geom/>
      </body>
      <body name="right_wheel" pos="0 -0.22 0" childclass="wheel">
        <joint name="right_wheel"/>
        <geom/>
      </body>
      <body name="upper_arm" pos="0 0 0.6" childclass="arm" gravcomp="1">
        <joint name="pan" axis="0 0 1"/>
        <joint name="shoulder"/>
        <geom fromto="0 0 0 0.4 0 0"/>
        <body name="forearm" pos="0.4 0 0" gravcomp="1">
          <joint name="elbow"/>
          <geom fromto="0 0 0 0.4 0 0"/>
          <body name="hand" pos="0.4 0 0" gravcomp="1">
            <joint name="wrist_pitch"/>
            <joint name="wrist_yaw" axis="0 0 1"/>
            <geom fromto="0 0 0 0 0 -0.08"/>
            <geom type="box" pos="0 0 -0.105" size="0.02 0.05 0.01"/>
            <body name="left_finger" pos="0 0.004 -0.14" childclass="finger" gravcomp="1">
              <joint name="left_finger" axis="0 1 0"/>
              <geom/>
            </body>
            <body name="right_finger" pos="0 -0.004 -0.14" childclass="finger" gravcomp="1">
              <joint name="right_finger" axis="0 -1 0"/>
              <geom/>
            </body>
          </body>
        </body>
      </body>
    </body>
    <body name="cube" pos="0 -0.2 0.42">
      <freejoint/>
      <geom class="scenery" type="box" size="0.02 0.02 0.02" mass="0.1" solref="0.01 1"
            rgba="0.85 0.55 0.1 1"/>
    </body>
  </worldbody>
  <actuator>
    <velocity class="wheel" joint="left_wheel"/>
    <velocity class="wheel" joint="right_wheel"/>
    <position class="arm" joint="pan"/>
    <position class="arm" joint="shoulder"/>
    <position class="arm" joint="elbow"/>
    <position class="arm" joint="wrist_pitch"/>
    <position class="arm" joint="wrist_yaw"/>
    <position class="finger" joint="left_finger"/>
    <position class="finger" joint="right_finger"/>
  </actuator>
</mujoco>
